// The meaning of ops on complex numbers. Their functions are those of the C library.
#pragma once

#include <span>

#include "ir/graph.hpp"

namespace lazuli::reference {

// For an op of complex operands or results, other than a library call or one that has bodies.
void evaluate_complex(const ir::Graph& graph, const ir::Node& node,
                      std::span<const std::byte* const> operands, std::byte* result);

}  // namespace lazuli::reference
