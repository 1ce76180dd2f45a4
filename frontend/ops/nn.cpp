// Softmax and the norms are plain compositions. Fusion makes each of them one kernel, so a user's
// own variant is just as fast.
#include "lazuli/nn.hpp"

#include "frontend/record.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

namespace {

NDArray widened(const NDArray& x, DType result) { return x.astype(ir::widen_half(result)); }

NDArray below_maximum(const NDArray& x, const Axes& axes) {
  const NDArray wide = widened(x, float_type(x.dtype()));
  return x.size() == 0 ? wide : wide - max(wide, axes, keepdims);
}

NDArray scaled_to_unit_rms(const NDArray& x, double epsilon, const Axes& axes) {
  return x * rsqrt(mean(square(x), axes, keepdims) + epsilon);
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

}  // namespace lazuli
