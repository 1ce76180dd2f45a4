// What loops and branches mean. A control op's buffer holds its results, each from a cache line on.
#pragma once

#include <span>

#include "ir/graph.hpp"

namespace lazuli::reference {

// For a control op, or for one of its results.
void evaluate_control(const ir::Graph& graph, const ir::Node& node,
                      std::span<const std::byte* const> operands, std::byte* result);

}  // namespace lazuli::reference
