// Matrix products.
#include "frontend/onnx/operators/fused.hpp"

namespace lazuli::onnx {

NDArray general_product(Call& call) {
  if (call.shape(0).size() != 2 || call.shape(1).size() != 2)
    fail("the inputs ", call.shape(0), " and ", call.shape(1), " must be matrices");
  const double alpha = real_or(call, "alpha", 1), beta = real_or(call, "beta", 1);
  const auto scaled = [&](const NDArray& x, double factor) {
    if (factor == 1) return x;
    return (is_floating(x.dtype()) ? x : x.astype(DType::Float64)) * factor;
  };
  const auto operand = [&](int input, std::string_view transposes) {
    const NDArray x = alpha == 1 ? call[input] : widened(call[input]);
    return call.flag(transposes) ? transpose(x) : x;
  };
  NDArray y = scaled(matmul(operand(0, "transA"), operand(1, "transB")), alpha);
  if (call.has(2) && beta != 0) y = y + broadcast_to(scaled(call[2], beta), y.shape());
  return y.astype(call.dtype(0));
}

Family linear_operators() {
  return {
      {"Einsum",
       [](Call& call) {
         return einsum(call.text("equation"), call.all_inputs()).astype(call.dtype(0));
       },
       "equation"},
      {"Gemm", general_product, "alpha beta broadcast transA transB"},
      {"MatMul", [](Call& call) { return matmul(call[0], call[1]); }},
  };
}

}  // namespace lazuli::onnx
