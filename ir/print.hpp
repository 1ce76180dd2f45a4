// Graphs as text.
#pragma once

#include <string>

#include "ir/graph.hpp"

namespace lazuli::ir {

// Such as "float32[2,3]".
std::string print_type(const Node& node);

// Such as "%4 = sum %3 axes=[1] : float32[2]".
std::string print_node(const Graph& graph, ValueId id);

// A node to a line, with its kernel if it has one, and then the outputs.
std::string print_graph(const Graph& graph);

}  // namespace lazuli::ir
