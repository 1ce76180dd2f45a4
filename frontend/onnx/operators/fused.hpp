// ONNX Runtime's operators have no definition in libonnx, so they check their own inputs and supply
// their own defaults. This also declares the standard's operators that they build on.
#pragma once

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

inline double real_or(const Call& call, std::string_view name, double fallback) {
  return call.has(name) ? call.real(name) : fallback;
}

// The input, which must have this shape. A size of -1 stands for any.
inline NDArray shaped(const Call& call, int input, std::string_view name, const Shape& shape) {
  if (!call.has(input)) fail("it needs the input ", name);
  const auto fits = [](std::int64_t wanted, std::int64_t size) {
    return wanted < 0 || wanted == size;
  };
  const auto text = [](std::int64_t size) { return size < 0 ? "?" : cat(size); };
  if (!std::ranges::equal(shape, call.shape(input), fits)) {
    fail("the input ", name, " must have the shape (", join(shape, ",", text),
         shape.size() == 1 ? ",)" : ")", ", not ", call.shape(input));
  }
  return call[input];
}

// Lengths and positions, as int64.
inline NDArray whole_numbers(const NDArray& x, std::string_view name) {
  if (!is_integer(x.dtype())) fail("the input ", name, " must hold integers, not ", x.dtype());
  return x.astype(DType::Int64);
}

// `Gemm`, in linear.cpp.
NDArray general_product(Call& call);

// In activations.cpp.
NDArray elu(const NDArray& x, double alpha);
NDArray hard_sigmoid(const NDArray& x, double alpha, double beta);
NDArray leaky_relu(const NDArray& x, const NDArrayOrScalar& slope);
NDArray tanh_gelu(const NDArray& x);

}  // namespace lazuli::onnx
