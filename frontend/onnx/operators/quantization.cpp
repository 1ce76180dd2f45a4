// The standard's operators on integers that stand for real numbers, by a scale and a zero point.
// They are written as they are defined, and the `quantized` pass then finds the integers.
#include "frontend/onnx/operators/quantization.hpp"

#include <algorithm>

#include "frontend/onnx/narrow_types.hpp"

namespace lazuli::onnx {
namespace {

// A scale or a zero point, which is for the whole of `x`, for each place along an axis, or for each
// block along it.
NDArray spread(const Call& call, const NDArray& given, const NDArray& x) {
  const std::int64_t block = call.integer_or("block_size", 0);
  if (given.size() == 1 && block == 0) return reshape(given, {});
  const std::int64_t axis = call.axis(call.integer_or("axis", 1));
  if (block < 0 || block > ir::kMaxElements) fail("the block_size ", block, " is out of range");
  if (block > 0 &&
      (given.ndim() != x.ndim() || given.shape(axis) != ir::ceil_div(x.shape(axis), block))) {
    fail("a scale or zero point of shape ", given.shape(), " does not fit blocks of ", block,
         " along axis ", axis, " of ", x.shape());
  }
  return broadcast_to(block == 0
                          ? on_axis(given, axis, x.ndim())
                          : repeat(given, block, axis)(along(axis, Slice{.stop = x.shape(axis)})),
                      x.shape());
}

// `otherwise` if the attribute is missing or 0.
DType type_in(const Call& call, std::string_view name, DType otherwise) {
  return call.flag(name) ? dtype_from_onnx(call.integer(name)) : otherwise;
}

bool saturates(const Call& call) { return call.integer_or("saturate", 1) != 0; }

NDArray quantize_linearly(Call& call) {
  const NDArray x = call[0];
  const DType precision = type_in(call, "precision", frontend::float_type(call.dtype(1)));
  NDArray steps = widened(x.astype(precision) / spread(call, call[1], x).astype(precision));
  const NarrowType* narrow = find_narrow_type(call.integer_or("output_dtype", 0));
  if (narrow == nullptr || narrow->is_integer()) steps = round(steps);
  if (call.has(2)) steps = steps + spread(call, call[2], x);
  if (narrow != nullptr) return narrow->rounded(steps, saturates(call));
  return steps.astype(call.has(2) ? call.dtype(2) : type_in(call, "output_dtype", DType::UInt8));
}

NDArray dequantize_linearly(Call& call) {
  NDArray steps = call[0].astype(is_floating(call.dtype(0)) ? DType::Float32 : DType::Int32);
  if (call.has(2)) {
    const bool is_constant = call.value(2).stage == Stage::Load;
    const NDArray given = is_constant ? call.value(2).tensor() : NDArray();
    if (is_constant && !given.is_evaluated()) eval(given);
    if (!is_constant || !is_all_zero(given)) steps = steps - spread(call, call[2], steps);
  }
  return (steps * widened(spread(call, call[1], steps)))
      .astype(type_in(call, "output_dtype", call.dtype(1)));
}

// An integer wraps, as it does in any cast.
NDArray narrowing_cast(Call& call) {
  const NarrowType& type = *find_narrow_type(call.integer("to"));
  if (!type.is_integer()) return type.rounded(call[0], saturates(call));
  const int half = type.kind == NarrowType::Kind::Signed ? 1 << (type.bits - 1) : 0;
  return (((call[0].astype(DType::Int32) + half) & ((1 << type.bits) - 1)) - half)
      .astype(type.carrier());
}

// The inputs of the QLinear operators are three for each operand, and then two for the result.
NDArray requantized(const Call& call, const NDArray& sums, int first_from_last,
                    int second_from_last) {
  const NDArray scale = widened(per_line(call[1], first_from_last)) *
                        per_line(call[4], second_from_last) / reshape(call[6], {});
  return rounded_to(sums * scale, reshape(call[7], {}));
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

}  // namespace

bool is_all_zero(const NDArray& constant) {
  return std::ranges::all_of(constant.to_bytes(),
                             [](std::byte byte) { return byte == std::byte{}; });
}

NDArray per_line(const NDArray& values, int from_last) {
  return values.ndim() == 1 && values.size() > 1 ? on_axis(values, 0, from_last)
         : values.size() == 1                    ? reshape(values, {})
                                                 : values;
}

NDArray centred(const Call& call, int input, int zero_point, int from_last) {
  if (!is_integer(call.dtype(input)))
    fail("input ", input, " must hold integers, not ", call.dtype(input));
  const NDArray x = call[input].astype(DType::Int32);
  return call.has(zero_point) ? x - per_line(call[zero_point], from_last) : x;
}

NDArray rounded_to(const NDArray& steps, const NDArray& zero_point) {
  return (round(steps) + zero_point).astype(zero_point.dtype());
}

// The standard's function body would divide 0 by 0 for an input of zeros.
Arrays quantized_to_fit(const NDArray& x) {
  const bool is_empty = x.size() == 0;
  const NDArray low = minimum(is_empty ? sum(x) : min(x), 0);
  const NDArray high = maximum(is_empty ? sum(x) : max(x), 0);
  const NDArray scale = where(high == low, 1, (high - low) / 255);
  const NDArray zero = round(clip(-low / scale, 0, 255)).astype(DType::UInt8);
  return {rounded_to(x / scale, zero), scale, zero};
}

Family quantization_operators() {
  return {
      {kNarrowingCast, narrowing_cast, "to saturate round_mode", Reads::TypeOfSecond},
      {"ConvInteger", integer_convolution, kConvAttributes},
      {"DequantizeLinear", dequantize_linearly, "axis block_size output_dtype"},
      {"DynamicQuantizeLinear", [](Call& call) { return quantized_to_fit(call[0]); }},
      {"MatMulInteger",
       [](Call& call) { return matmul(centred(call, 0, 2, 2), centred(call, 1, 3, 1)); }},
      {"QLinearConv", quantized_convolution, kConvAttributes},
      {"QLinearMatMul", quantized_product},
      {"QuantizeLinear", quantize_linearly, "axis block_size output_dtype precision saturate"},
      {"com.microsoft.DequantizeLinear", dequantize_linearly, "axis"},
      {"com.microsoft.QuantizeLinear", quantize_linearly, "axis"},
  };
}

}  // namespace lazuli::onnx
