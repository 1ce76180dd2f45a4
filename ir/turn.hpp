// The order in which a cache keeps its elements: with the axis that grows first.
#pragma once

#include "ir/dims.hpp"

namespace lazuli::ir {

// The order of the axes.
inline Dims with_axis_first(std::size_t rank, std::int64_t axis) {
  return joined({{axis}, counting(0, axis), counting(axis + 1, static_cast<std::int64_t>(rank))});
}

// The same, for memory: runs that are in the order (outer, length) lie in the order (length,
// outer). By default nothing is turned.
struct Turn {
  std::size_t outer = 1;
  std::size_t run_bytes = 0;

  static Turn of(const Shape& shape, std::size_t axis, DType dtype) {
    return {static_cast<std::size_t>(element_count(part(shape, 0, axis))),
            byte_count(part(shape, axis + 1, shape.size()), dtype)};
  }
  friend bool operator==(const Turn&, const Turn&) = default;
};

}  // namespace lazuli::ir
