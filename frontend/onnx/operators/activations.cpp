// Activations. Older opsets give these no function body, and a named op can become a post-op.
#include <numbers>

#include "frontend/onnx/operators/fused.hpp"

namespace lazuli::onnx {
namespace {

// Computes half precision in float32, and rounds once.
template <NDArray (*Function)(const NDArray&, Call&)>
NDArray rounded_once(Call& call) {
  return Function(widened(call[0]), call).astype(call.dtype(0));
}

NDArray exponential_unit(const NDArray& x, Call& call) { return elu(x, call.real("alpha")); }
NDArray selu(const NDArray& x, Call& call) {
  return call.real("gamma") * exponential_unit(x, call);
}
NDArray softplus(const NDArray& x, Call& /*call*/) { return logaddexp(x, 0); }
NDArray softsign(const NDArray& x, Call& /*call*/) { return x / (1 + abs(x)); }
NDArray mish(const NDArray& x, Call& call) { return x * tanh(softplus(x, call)); }

NDArray ramp(const NDArray& x, Call& call) {
  return hard_sigmoid(x, call.real("alpha"), call.real("beta"));
}

NDArray gaussian_unit(const NDArray& x, Call& call) {
  const bool is_exact = call.choice<bool>("approximate", {{"none", true}, {"tanh", false}});
  return is_exact ? gelu(x) : tanh_gelu(x);
}

NDArray parametric(Call& call) {
  const NDArray x = call[0];
  const bool is_per_channel = call.opset() < 7 && x.ndim() > 1 && call.shape(1).size() == 1;
  return leaky_relu(
      x, broadcast_to(is_per_channel ? on_axis(call[1], 1, x.ndim()) : call[1], x.shape()));
}

// Its function body would cast both numbers to the input's type, and negate one without a sign.
NDArray shrink(Call& call) {
  const NDArray x = is_floating(call.dtype(0)) ? widened(call[0]) : call[0].astype(DType::Float64);
  const double limit = call.real("lambd"), bias = call.real("bias");
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0)).astype(call.dtype(0));
}

}  // namespace

// The branch that is not taken must stay finite, or its derivative would be 0 times infinity.
NDArray elu(const NDArray& x, double alpha) {
  return where(x < 0, alpha * expm1(minimum(x, 0)), x);
}

NDArray hard_sigmoid(const NDArray& x, double alpha, double beta) {
  return clip(x * alpha + beta, 0, 1);
}

NDArray leaky_relu(const NDArray& x, const NDArrayOrScalar& slope) {
  return where(x < 0, x * slope, x);
}

NDArray tanh_gelu(const NDArray& x) {
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps the negative tail.
  return x * sigmoid(2 * slope * (x + 0.044715 * (x * x * x)));
}

Family activation_operators() {
  return {
      {"Elu", rounded_once<exponential_unit>, "alpha"},
      {"Gelu", rounded_once<gaussian_unit>, "approximate"},
      {"HardSigmoid", rounded_once<ramp>, "alpha beta"},
      {"LeakyRelu", [](Call& call) { return leaky_relu(call[0], call.real("alpha")); }, "alpha"},
      {"Mish", rounded_once<mish>},
      {"PRelu", parametric},
      {"Relu", [](Call& call) { return relu(call[0]); }},
      {"Selu", rounded_once<selu>, "alpha gamma"},
      {"Shrink", shrink, "bias lambd"},
      {"Sigmoid", [](Call& call) { return sigmoid(call[0]); }},
      {"Softplus", rounded_once<softplus>},
      {"Softsign", rounded_once<softsign>},
  };
}

}  // namespace lazuli::onnx
