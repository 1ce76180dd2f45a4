// Checks of an op's arguments. Their errors name the user's call.
#pragma once

#include "frontend/lazy/operation.hpp"
#include "ir/dims.hpp"

namespace lazuli::frontend {

// Itself for a float type, and else float32.
inline DType float_type(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

void check_shape(const Shape& shape);
void check_dtype(DType dtype);
// Those two, and that such an array has this many bytes.
void check_bytes(std::size_t bytes, const Shape& shape, DType dtype);
// From 0 to rank - 1.
std::int64_t normalize_axis(std::int64_t axis, std::size_t rank, const Shape& shape);
inline std::int64_t normalize_axis(Axis axis, const NDArray& x) {
  return normalize_axis(axis.value, x.ndim(), x.shape());
}
// In the order given. None may be repeated.
ir::Dims normalize_axes(const Axes& axes, std::size_t rank, const Shape& shape);

}  // namespace lazuli::frontend
