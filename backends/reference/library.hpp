// The meaning of library calls. A transform is summed in extended precision. The factors of a
// matrix are not unique, so they are LAPACK's, and other kernels are judged by their residuals.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "ir/graph.hpp"

namespace lazuli::reference {

void evaluate_library(const ir::Graph& graph, const ir::Node& node,
                      std::span<const std::byte* const> operands, std::byte* result);

// For a call on matrices: how far its results are from giving its operands back, relative to the
// terms of that product, in the worst of its matrices. `buffers` has the operands and then the
// results. Nothing if they cannot give them back, as eigenvalues alone cannot. A matrix that is not
// finite counts as right.
std::optional<double> residual(const ir::Graph& graph, const ir::Node& call,
                               std::span<const std::byte* const> buffers);

}  // namespace lazuli::reference
