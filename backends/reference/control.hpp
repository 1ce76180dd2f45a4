// What loops and branches mean. A control op's buffer holds its results, each from a cache line on.
#pragma once

#include <span>

#include "ir/graph.hpp"

namespace lazuli::reference {

// For a control op, or for one of its results.
void evaluate_control(const ir::Graph& graph, const ir::Node& node,
                      std::span<const std::byte* const> operands, std::byte* result);

// Gives its outputs.
std::vector<std::vector<std::byte>> run_body(const ir::Graph& body,
                                             std::span<const std::byte* const> parameters);

// In the buffer of an op that has results.
std::size_t start_of_result(const ir::Node& control, std::size_t index);

}  // namespace lazuli::reference
