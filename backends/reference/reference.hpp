// The interpreter that the other backends are checked against. It runs a graph as it stands, one
// node and one element at a time, and shares no index arithmetic or memory planning with them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "ir/graph.hpp"
#include "runtime/executable.hpp"

namespace lazuli::reference {

// Computes one node that is not a leaf. All buffers are row-major. That of a control op holds all
// of its results.
void evaluate(const ir::Graph& graph, const ir::Node& node,
              std::span<const std::byte* const> operands, std::byte* result);

std::size_t bytes_for(const ir::Node& node);

// Computes each node of the graph, into its place in `data`. The leaves must have one. Any other
// node gets a temporary if it has none.
void interpret(const ir::Graph& graph, std::vector<std::byte*> data);

// The whole graph as one step.
std::shared_ptr<const runtime::Executable> make_executable(ir::Graph graph);

}  // namespace lazuli::reference
