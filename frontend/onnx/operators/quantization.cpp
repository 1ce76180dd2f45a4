// Integers that stand for real numbers, by a scale and a zero point.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

// A scale or a zero point, which is for the whole of `x`, for each place along an axis, or for each
// block along it.
NDArray spread(const Call& call, int input, const NDArray& x) {
  const NDArray given = call[input];
  const std::int64_t block = call.integer_or("block_size", 0);
  if (given.size() == 1 && block == 0) return reshape(given, {});
  const std::int64_t axis = call.axis(call.integer_or("axis", 1));
  return broadcast_to(block == 0
                          ? on_axis(given, axis, x.ndim())
                          : repeat(given, block, axis)(along(axis, Slice{.stop = x.shape(axis)})),
                      x.shape());
}

// `otherwise` if the attribute is missing or 0.
DType type_in(const Call& call, std::string_view name, DType otherwise) {
  return call.flag(name) ? dtype_from_onnx(call.integer(name)) : otherwise;
}

NDArray quantize(Call& call) {
  const NDArray x = call[0];
  const DType precision = type_in(call, "precision", frontend::float_type(call.dtype(1)));
  const NDArray steps = widened(round(x.astype(precision) / spread(call, 1, x).astype(precision)));
  if (call.has(2)) return (steps + spread(call, 2, x)).astype(call.dtype(2));
  return steps.astype(type_in(call, "output_dtype", DType::UInt8));
}

NDArray dequantize(Call& call) {
  const NDArray x = call[0].astype(DType::Int32);
  const NDArray steps = call.has(2) ? x - spread(call, 2, x) : x;
  return (steps * widened(spread(call, 1, x))).astype(type_in(call, "output_dtype", call.dtype(1)));
}

// A parameter that may have a number for each place along an axis, counted from the last.
NDArray per_line(const NDArray& values, int from_last) {
  return values.ndim() == 1 && values.size() > 1 ? on_axis(values, 0, from_last)
         : values.size() == 1                    ? reshape(values, {})
                                                 : values;
}

NDArray centred(const Call& call, int input, int zero_point, int from_last) {
  const NDArray x = call[input].astype(DType::Int32);
  return call.has(zero_point) ? x - per_line(call[zero_point], from_last) : x;
}

// The inputs of the QLinear operators are three for each operand, and then two for the result.
NDArray requantized(const Call& call, const NDArray& sums, int first_from_last,
                    int second_from_last) {
  const NDArray scale = widened(per_line(call[1], first_from_last)) *
                        per_line(call[4], second_from_last) / reshape(call[6], {});
  return (round(sums * scale) + reshape(call[7], {})).astype(call.dtype(7));
}

NDArray quantized_product(Call& call) {
  return requantized(call, matmul(centred(call, 0, 2, 2), centred(call, 3, 5, 1)), 2, 1);
}

NDArray integer_convolution(Call& call) {
  return convolved(call, centred(call, 0, 2, 1), centred(call, 1, 3, call[1].ndim()));
}

NDArray quantized_convolution(Call& call) {
  NDArray sums = convolved(call, centred(call, 0, 2, 1), centred(call, 3, 5, call[3].ndim()));
  if (call.has(8)) sums = sums + on_axis(call[8], 1, sums.ndim());
  return requantized(call, sums, 1, sums.ndim() - 1);
}

// Its function body would divide 0 by 0 for an input of zeros.
Arrays quantize_to_fit(Call& call) {
  const NDArray x = call[0];
  const NDArray low = minimum(min(x), 0), high = maximum(max(x), 0);
  const NDArray scale = where(high == low, 1, (high - low) / 255);
  const NDArray zero = round(clip(-low / scale, 0, 255));
  return {(round(x / scale) + zero).astype(DType::UInt8), scale, zero.astype(DType::UInt8)};
}

}  // namespace

Family quantization_operators() {
  return {
      {"ConvInteger", integer_convolution, kConvAttributes},
      {"DequantizeLinear", dequantize, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", quantize_to_fit},
      {"MatMulInteger",
       [](Call& call) { return matmul(centred(call, 0, 2, 2), centred(call, 1, 3, 1)); }},
      {"QLinearConv", quantized_convolution, kConvAttributes},
      {"QLinearMatMul", quantized_product},
      {"QuantizeLinear", quantize, "axis block_size output_dtype precision saturate"},
  };
}

}  // namespace lazuli::onnx
