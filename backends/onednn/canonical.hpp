// Restates a matmul in the shapes and strides for which oneDNN has its best kernels.
#pragma once

#include <optional>

#include "ir/contraction.hpp"

namespace lazuli::onednn {

// The same work on the same buffers, with as few axes as it can, but at least `min_rank`.
// Nothing if oneDNN cannot describe
// it.
std::optional<ir::Contraction> canonical_form(ir::Contraction problem, std::size_t min_rank);

}  // namespace lazuli::onednn
