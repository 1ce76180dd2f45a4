// Checks of an op's arguments. Their errors name the user's call.
#pragma once

#include "frontend/lazy/operation.hpp"
#include "ir/dims.hpp"
#include "ir/numeric.hpp"

namespace lazuli::frontend {

// Itself for a float or complex type, and else float32.
inline DType float_type(DType dtype) {
  return is_floating(dtype) || is_complex(dtype) ? dtype : DType::Float32;
}
// The type of a weak array's wide form (weak.hpp).
inline DType wide_type(DType dtype) {
  return is_complex(dtype) ? DType::Complex128 : DType::Float64;
}
inline bool is_wide(DType dtype) { return dtype == wide_type(dtype); }
inline DType narrow_type(DType dtype) {
  return is_complex(dtype) ? DType::Complex64 : DType::Float32;
}

void check_shape(const Shape& shape);
// That it has two axes or more.
void check_matrices(const Shape& shape);
// The shape that both broadcast to.
Shape common_shape(const Shape& a, const Shape& b);
void check_dtype(DType dtype);
// Throws where that would drop imaginary parts.
void check_conversion(DType from, DType to);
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
