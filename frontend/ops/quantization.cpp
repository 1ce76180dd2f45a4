// These are plain compositions too. The `quantized` pass finds their form in front of a product.
#include "lazuli/quantization.hpp"

#include "frontend/api/bridge.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/ops/compose.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli {

using namespace frontend;

namespace {

constexpr int kHalfZero = 8;

NDArray kept_only_as_pack(const NDArray& pending) {
  Internals::node(pending)->is_weight = true;
  return pending;
}

// The element of greatest size becomes -8, so that all sixteen integers are in use.
Quantized in_four_bits(const NDArray& groups, DType dtype) {
  const NDArray high = max(groups, -1, keepdims), low = min(groups, -1, keepdims);
  const NDArray scales = (where(high > -low, high, low) / -kHalfZero).astype(dtype);
  const NDArray halves =
      minimum(round(groups / widened(scales)) + kHalfZero, 15).astype(DType::UInt8);
  const std::int64_t half = groups.shape(-1) / 2;
  return {halves(ellipsis, Slice{0, half}) | halves(ellipsis, Slice{half}) << 4, scales};
}

Quantized in_eight_bits(const NDArray& groups, DType dtype) {
  // A subnormal scale of float16 is coarse, so it is rounded up. A scale must also not be so large
  // that the greatest number comes back as an infinity.
  constexpr double kHalfSubnormal = 0x1p-25, kSlightlyLess = 1 - 0x1p-7;
  NDArray exact = max(abs(groups), -1, keepdims) / 127;
  if (dtype == DType::Float16) exact = exact + kHalfSubnormal;
  const NDArray nearest = exact.astype(dtype);
  const NDArray scales = where(isinf(nearest * 127), nearest * kSlightlyLess, nearest);
  return {maximum(round(groups / widened(scales)), -127).astype(DType::Int8), scales};
}

// In at least 32 bits, so that a product rounds nothing but its sums.
NDArray real_numbers(const Quantized& x) {
  const auto& [values, scales] = x;
  const Shape shape = values.shape();
  const std::size_t rank = shape.size();
  if (!ir::is_byte(values.dtype()))
    fail("the values must be int8, or uint8 for 4 bits, not ", values.dtype());
  if (!is_floating(scales.dtype())) fail("the scales must be floats, not ", scales.dtype());
  if (rank < 2 || scales.shape() != ir::joined({ir::part(shape, 0, rank - 1), {1}})) {
    fail("the values ", shape, " and the scales ", scales.shape(),
         " must be (..., groups, bytes) and (..., groups, 1)");
  }
  const DType wide = ir::widen_half(scales.dtype());
  const bool has_halves = values.dtype() == DType::UInt8;
  const NDArray reals = has_halves ? (detail::halves_of(values, -2).astype(wide) -
                                      literal(kHalfZero, wide, values.device())) *
                                         widened(scales)(ellipsis, newaxis)
                                   : values.astype(wide) * widened(scales);
  return reshape(reals, ir::joined({ir::part(shape, 0, rank - 2),
                                    {shape[rank - 2] * shape[rank - 1] * (has_halves ? 2 : 1)}}));
}

NDArray product(const NDArray& x, const Quantized& weights, DType dtype) {
  const NDArray reals = real_numbers(weights);
  if (reals.ndim() < 2 || x.ndim() == 0 || x.shape(-1) != reals.shape(-1)) {
    fail("the input ", x.shape(), " and the weights ", reals.shape(),
         " must be (..., inputs) and (..., outputs, inputs)");
  }
  return matmul(widened(x, dtype), swapaxes(reals, -1, -2)).astype(dtype);
}

}  // namespace

NDArray detail::halves_of(const NDArray& bytes, std::int64_t axis) {
  const NDArray halves = positions(ir::joined({{2}, Shape(-1 - axis, 1)}), bytes.device());
  return expand_dims(bytes, axis) >> halves.astype(DType::UInt8) * literal(4, bytes) &
         literal(15, bytes);
}

Quantized quantize(const NDArray& x, const QuantizeOptions& options, SourceLocation where) {
  const Operation operation("quantize", where);
  const auto [bits, size] = options;
  if (!is_floating(x.dtype())) fail("it takes floats, not ", x.dtype(), "; convert with astype");
  if (bits != 8 && bits != 4) fail("the bits must be 8 or 4, not ", bits);
  if (size < 1 || (bits == 4 && size % 2 != 0))
    fail("the group size ", size, " must be positive, and even for 4 bits");
  if (x.ndim() == 0 || x.shape(-1) % size != 0) {
    fail("the last axis of ", x.shape(), " does not fall into groups of ", size,
         "; choose another group size, or pad the array");
  }
  const NDArray groups =
      reshape(widened(stop_gradient(x)),
              ir::joined({ir::part(x.shape(), 0, x.ndim() - 1), {x.shape(-1) / size, size}}));
  const auto [values, scales] = (bits == 8 ? in_eight_bits : in_four_bits)(groups, x.dtype());
  return {kept_only_as_pack(values), kept_only_as_pack(scales)};
}

NDArray dequantize(const Quantized& x, SourceLocation where) {
  const Operation operation("dequantize", where);
  return real_numbers(x).astype(x.scales.dtype());
}

NDArray quantized_matmul(const NDArray& x, const Quantized& weights, SourceLocation where) {
  const Operation operation("quantized_matmul", where);
  return product(x, weights, float_type(x.dtype()));
}

NDArray quantized_matmul(const Quantized& x, const Quantized& weights, SourceLocation where) {
  const Operation operation("quantized_matmul", where);
  return product(real_numbers(x), weights, x.scales.dtype());
}

}  // namespace lazuli
