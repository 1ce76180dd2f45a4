// Numbers of the host as a constant. They are narrowed here, since a device may lack float64.
#pragma once

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

// The type is float64 or float32.
inline NDArray float_array(const Reals& values, const Shape& shape, DType dtype) {
  if (dtype == DType::Float64) return array(values, shape);
  return array(std::vector<float>(values.begin(), values.end()), shape);
}

inline NDArray float_array(const Reals& values, DType dtype) {
  return float_array(values, {std::ssize(values)}, dtype);
}

}  // namespace lazuli::onnx
