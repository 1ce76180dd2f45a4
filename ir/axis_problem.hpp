// A scan, a sort or a scatter. Each works along one axis, a fiber at a time: a fiber is all the
// elements whose other coordinates are equal. It needs a fiber whole, and so does not fuse.
#pragma once

#include <cstdint>

#include "ir/dims.hpp"
#include "ir/op.hpp"

namespace lazuli::ir {

// Every array is row-major, with the axes (outer, along the fiber, inner). A scan or a sort reads
// one buffer. A scatter reads its indices, which are in range and not negative, and then its
// updates; its result holds the base beforehand.
struct AxisProblem {
  Op op = Op::Cumsum;
  DType dtype = DType::Unknown;  // Of the operand, or of the updates.
  Size outer = 1;
  Size inner = 1;
  Size length = 1;  // Of a fiber that is read.
  Size result_length = 1;
  Sizes offsets = {};        // Of each operand in its buffer.
  Sizes index_strides = {};  // On the three axes; 0 where the indices are broadcast.
  // A sort writes the values that its positions would gather.
  bool gives_values = false;
  // A scatter is one tile of its band, and has its corner in a buffer before its result. It leaves
  // out the updates that the tile before it had too.
  bool is_tile = false;
};

}  // namespace lazuli::ir
