// A matmul or a convolution as a loop program, for the tiled kernel to walk.
//
// The last three axes are the rows, the columns and the depth. Before them come those of the batch,
// or a convolution's groups and then the axes of its window. There a row is a pixel, and the depth
// is a group's channels. The instructions are the post-ops.
#pragma once

#include "ir/contraction.hpp"
#include "ir/loop_program.hpp"

namespace lazuli::ocl {

// The accesses of the two factors, which are their buffers' numbers too. A convolution's first is
// by the pixel of its input, which the kernel must work out.
inline constexpr int kA = 0;
inline constexpr int kB = 1;
// The instruction that stands for the sum of products.
inline constexpr ir::InstrId kProduct = 0;

ir::LoopProgram product_program(const ir::Contraction& problem);

// Any type and strides, except where a sum of products would be faster.
bool supports(const ir::Contraction& problem);

}  // namespace lazuli::ocl
