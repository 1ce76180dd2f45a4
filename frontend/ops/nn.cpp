// Softmax and the norms are plain compositions. Fusion makes each of them one kernel, so a user's
// own variant is just as fast.
#include "lazuli/nn.hpp"

#include <algorithm>
#include <cmath>

#include "frontend/lazy/record.hpp"
#include "frontend/ops/compose.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli {

using namespace frontend;

namespace {

NDArray below_maximum(const NDArray& x, const Axes& axes) {
  const NDArray wide = as_wide_float(x);
  return x.size() == 0 ? wide : wide - stop_gradient(max(wide, axes, keepdims));
}

NDArray scaled_to_unit_rms(const NDArray& x, double epsilon, const Axes& axes) {
  return x * rsqrt(mean(square(x), axes, keepdims) + epsilon);
}

NDArray per_channel(const NDArrayOrScalar& values, const NDArray& x) {
  const NDArray array = Internals::wrap(record_operand(values, x.dtype(), x.device()));
  if (array.ndim() > 0 && array.shape() != Shape{x.shape(1)})
    fail("the shape ", array.shape(), " must have one number for each channel of ", x.shape());
  return reshape(array, ir::joined({{array.size()}, Shape(x.ndim() - 2, 1)}));
}

// `a @ b`, where groups of a's heads may share one of b's. Those are then more rows of one matrix.
NDArray grouped_matmul(const NDArray& a, const NDArray& b) {
  if (a.ndim() < 3 || b.ndim() < 3 || b.shape(-3) <= 1 || a.shape(-3) <= b.shape(-3))
    return matmul(a, b);
  const std::int64_t heads = a.shape(-3), shared = b.shape(-3);
  if (heads % shared != 0)
    fail("the ", heads, " heads of the query do not fall into ", shared, " equal groups");
  const auto leading = [](const NDArray& x) { return ir::part(x.shape(), 0, x.ndim() - 3); };
  const NDArray product = matmul(
      reshape(a, ir::joined({leading(a), {shared, heads / shared * a.shape(-2), a.shape(-1)}})), b);
  return reshape(product, ir::joined({leading(product), {heads, a.shape(-2), b.shape(-1)}}));
}

}  // namespace

NDArray softmax(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("softmax", where);
  const NDArray weights = exp(below_maximum(x, axes));
  return (weights * reciprocal(sum(weights, axes, keepdims))).astype(float_type(x.dtype()));
}

NDArray log_softmax(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("log_softmax", where);
  const NDArray shifted = below_maximum(x, axes);
  return (shifted - log(sum(exp(shifted), axes, keepdims))).astype(float_type(x.dtype()));
}

NDArray layer_norm(const NDArray& x, const NDArrayOrScalar& weight, const NDArrayOrScalar& bias,
                   double epsilon, const Axes& axes, SourceLocation where) {
  const Operation operation("layer_norm", where);
  const NDArrayOrScalar input = x;
  const DType dtype = float_type(common_type({&input, &weight, &bias}).dtype);
  const NDArray wide = widened(x, dtype);
  const NDArray centred = wide - mean(wide, axes, keepdims);
  return (scaled_to_unit_rms(centred, epsilon, axes) * weight + bias).astype(dtype);
}

NDArray rms_norm(const NDArray& x, const NDArrayOrScalar& weight, double epsilon, const Axes& axes,
                 SourceLocation where) {
  const Operation operation("rms_norm", where);
  const NDArrayOrScalar input = x;
  const DType dtype = float_type(common_type({&input, &weight}).dtype);
  return (scaled_to_unit_rms(widened(x, dtype), epsilon, axes) * weight).astype(dtype);
}

NDArray batch_norm(const NDArray& x, const NDArray& mean, const NDArray& variance,
                   const NDArrayOrScalar& weight, const NDArrayOrScalar& bias, double epsilon,
                   SourceLocation where) {
  const Operation operation("batch_norm", where);
  if (x.ndim() < 2) fail("the input ", x.shape(), " must be (batch, channels, ...)");
  const DType dtype = float_type(x.dtype());
  const NDArray wide = widened(x, dtype);
  const NDArray scale = per_channel(weight, wide) / sqrt(per_channel(variance, wide) + epsilon);
  return (wide * scale + (per_channel(bias, wide) - per_channel(mean, wide) * scale)).astype(dtype);
}

NDArray attention(const NDArray& query, const NDArray& key, const NDArray& value,
                  const AttentionOptions& options, SourceLocation where) {
  const Operation operation("attention", where);
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 2 || query.shape(-1) != key.shape(-1) ||
      key.shape(-2) != value.shape(-2)) {
    fail("the query ", query.shape(), ", key ", key.shape(), " and value ", value.shape(),
         " must be (..., queries, d), (..., keys, d) and (..., keys, e)");
  }
  const DType dtype = float_type(
      ir::promote(Operation::site(), ir::promote(Operation::site(), query.dtype(), key.dtype()),
                  value.dtype()));
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.shape(-1))));
  NDArray scores =
      grouped_matmul(widened(query, dtype), swapaxes(widened(key, dtype), -1, -2)) * scale;
  const NDArray unseen = literal(-HUGE_VAL, scores);
  if (options.is_causal) {
    scores = lazuli::where(
        positions({key.shape(-2)}, key.device()) <= positions({query.shape(-2), 1}, key.device()),
        scores, unseen);
  }
  if (options.mask) {
    const NDArray mask = broadcast_to(*options.mask, scores.shape());
    if (is_integer(mask.dtype()))
      fail("a mask of ", mask.dtype(),
           " is ambiguous; convert it to bool to select keys, or to a float to add it");
    scores = is_floating(mask.dtype()) ? scores + mask.astype(scores.dtype())
                                       : lazuli::where(mask, scores, unseen);
  }
  if (!options.mask || scores.size() == 0)
    return grouped_matmul(softmax(scores), widened(value, dtype)).astype(dtype);
  // Where every score is minus infinity, every weight is 0, and so is their total.
  const NDArray largest = stop_gradient(max(scores, -1, keepdims));
  const NDArray weights =
      exp(scores - lazuli::where(largest == unseen, literal(0, scores), largest));
  const NDArray total = sum(weights, -1, keepdims);
  const NDArray divisor = lazuli::where(total == literal(0, total), literal(1, total), total);
  return grouped_matmul(weights * reciprocal(divisor), widened(value, dtype)).astype(dtype);
}

}  // namespace lazuli
