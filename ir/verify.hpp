// Checks that a graph keeps the rules of the op table.
#pragma once

#include <optional>
#include <string>

#include "ir/graph.hpp"

namespace lazuli::ir {

// What is wrong with this node, given that those before it are right.
std::optional<std::string> check_node(const Graph& graph, ValueId id);

// Whether an op's operands and attributes decide its type.
bool can_infer_type(Op op);
// Sets the type and shape of such a node, and checks it.
std::optional<std::string> infer_type(Graph& graph, ValueId id);

// What is wrong with the order of the kernels.
std::optional<std::string> check_kernels(const Graph& graph);

// What is wrong with the graph's first bad node, its outputs or the order of its kernels.
std::optional<std::string> check_graph(const Graph& graph);

}  // namespace lazuli::ir
