// oneDNN skips the zeros around a convolution's input, and between the steps of a transposed one.
// But zero times an infinite or NaN weight is NaN, so for such weights this puts those in.
#pragma once

#include <cstddef>
#include <span>

#include "ir/contraction.hpp"

namespace lazuli::onednn {

// Of float32 or bfloat16 elements.
bool all_finite(std::span<const std::byte> elements, DType dtype);

// `problem` is that of a `Setup`, and `weights` the start of its second operand. Every post-op
// passes NaN on, so this can follow them.
void add_nan_from_padding(const ir::Contraction& problem, const std::byte* weights,
                          std::byte* result);

}  // namespace lazuli::onednn
