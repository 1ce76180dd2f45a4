// Softmax and the norms. Their function bodies would round more, and fuse less.
#include "frontend/onnx/operators/fused.hpp"

namespace lazuli::onnx {
namespace {

Shape axes_from(std::int64_t first, const NDArray& x) { return ir::counting(first, x.ndim()); }

// Before opset 13, the axis and all after it count as one.
Axes softmax_axes(const Call& call) {
  return call.opset() < 13 ? axes_from(call.axis(), call.value(0).tensor()) : Shape{call.axis()};
}

NDArray hardmax(Call& call) {
  NDArray x = call[0];
  if (x.size() == 0) return x;
  const Axes axes = softmax_axes(call);
  Shape sizes(x.ndim(), 1);
  for (const std::int64_t axis : axes.list()) sizes[axis] = x.shape(axis);
  const NDArray places = reshape(arange(ir::element_count(sizes)), sizes);
  return (places == argmax(x, axes, keepdims)).astype(x.dtype());
}

// In at least the precision that the model asks for.
NDArray stashed(const Call& call) {
  const bool is_double =
      call.has("stash_type") && dtype_from_onnx(call.integer("stash_type")) == DType::Float64;
  return is_double ? call[0].astype(DType::Float64) : widened(call[0]);
}

Arrays layer(Call& call) {
  const NDArray x = stashed(call);
  const Axes axes = axes_from(call.axis(), x);
  const double epsilon = call.real("epsilon");
  const NDArray scaled = layer_norm(x, call[1], call.input_or(2, 0), epsilon, axes);
  if (scaled.shape() != x.shape()) fail("the scale and the bias must broadcast to ", x.shape());
  const DType stash = dtype_from_onnx(call.integer("stash_type"));
  return {scaled.astype(call.dtype(0)), mean(x, axes, keepdims).astype(stash),
          rsqrt(var(x, axes, keepdims) + epsilon).astype(stash)};
}

NDArray root_mean_square(Call& call) {
  const NDArray x = stashed(call);
  return rms_norm(x, call[1], call.real("epsilon"), axes_from(call.axis(), x))
      .astype(call.dtype(1));
}

// ONNX Runtime's name for it, from before it was standard. The second result is for training.
Arrays simplified_layer(Call& call) {
  const NDArray x = stashed(call);
  const Axes axes = axes_from(call.axis(call.integer_or("axis", -1)), x);
  const double epsilon = real_or(call, "epsilon", 1e-5);
  const NDArray scaled = rms_norm(x, call[1], epsilon, axes);
  if (scaled.shape() != x.shape()) fail("the scale must broadcast to ", x.shape());
  const DType stash = dtype_from_onnx(call.integer_or("stash_type", 1));
  return {scaled.astype(call.dtype(1)),
          rsqrt(mean(square(x), axes, keepdims) + epsilon).astype(stash)};
}

NDArray in_groups(const Call& call, std::int64_t groups) {
  const NDArray x = stashed(call);
  if (groups < 1 || x.shape(1) % groups != 0)
    fail("the channels of ", x.shape(), " do not fall into ", groups, " groups");
  const Shape grouped =
      ir::joined({{x.shape(0), groups, x.shape(1) / groups}, ir::part(x.shape(), 2, x.ndim())});
  const auto spread = [&](int input) {
    return reshape(call[input], ir::joined({{groups, -1}, Shape(x.ndim() - 2, 1)}));
  };
  const NDArray y = layer_norm(reshape(x, grouped), spread(1), spread(2), call.real("epsilon"),
                               ir::counting(2, x.ndim() + 1));
  return reshape(y, x.shape()).astype(call.dtype(0));
}

Arrays batch(Call& call) {
  if (call.integer_or("spatial", 1) != 1) fail("spatial must be 1");
  const NDArray x = call.shape(0).size() == 1 ? expand_dims(call[0], 1) : call[0];
  const auto normalised = [&](const NDArray& centre, const NDArray& variance) {
    return reshape(batch_norm(x, centre, variance, call[1], call[2], call.real("epsilon")),
                   call.shape(0));
  };
  if (!call.flag("training_mode")) return {normalised(call[3], call[4])};
  const Axes axes = ir::joined({{0}, axes_from(2, x)});
  const NDArray centre = mean(widened(x), axes), variance = var(widened(x), axes);
  const auto running = [&](int input, const NDArray& now) {
    const double momentum = call.real("momentum");
    return (call[input] * momentum + now * (1 - momentum)).astype(call.dtype(input));
  };
  return {normalised(centre, variance), running(3, centre), running(4, variance)};
}

NDArray local_response(Call& call) {
  const NDArray x = widened(call[0]);
  const std::int64_t size = call.integer("size");
  Widths widths(x.ndim() - call.axis(1));
  widths[0] = {(size - 1) / 2, size / 2};
  const NDArray energy = mean(sliding_windows(pad(x * x, widths), size, 1), -1);
  return (x / power(call.real("bias") + call.real("alpha") * energy, call.real("beta")))
      .astype(call.dtype(0));
}

// Before opset 9, it has two flags in place of the axes.
NDArray standardised(Call& call) {
  const NDArray x = widened(call[0]);
  const auto& listed = call.attribute<Shape>("axes");
  const Axes axes = listed.empty() || call.flag("across_channels") ? all_axes : Axes(listed);
  const NDArray centred = x - mean(x, axes, keepdims);
  if (call.integer_or("normalize_variance", 1) == 0) return centred.astype(call.dtype(0));
  return (centred / (stddev(x, axes, keepdims) + 1e-9)).astype(call.dtype(0));
}

NDArray unit_length(Call& call) {
  const NDArray x = widened(call[0]);
  const std::int64_t p = call.integer("p");
  if (p != 1 && p != 2) fail("p must be 1 or 2, not ", p);
  const NDArray total = sum(p == 1 ? abs(x) : x * x, call.axis(), keepdims);
  const NDArray divisor = where(total == 0, 1, total);
  return where(total == 0, 0, x / (p == 1 ? divisor : sqrt(divisor))).astype(call.dtype(0));
}

}  // namespace

Family normalization_operators() {
  return {
      {"BatchNormalization", batch, "epsilon momentum spatial training_mode"},
      {"GroupNormalization", [](Call& call) { return in_groups(call, call.integer("num_groups")); },
       "epsilon num_groups stash_type"},
      {"Hardmax", hardmax, "axis"},
      {"InstanceNormalization", [](Call& call) { return in_groups(call, call[0].shape(1)); },
       "epsilon"},
      {"LRN", local_response, "alpha beta bias size"},
      {"LayerNormalization", layer, "axis epsilon stash_type"},
      {"LogSoftmax", [](Call& call) { return log_softmax(call[0], softmax_axes(call)); }, "axis"},
      {"LpNormalization", unit_length, "axis p"},
      {"MeanVarianceNormalization", standardised, "across_channels axes normalize_variance"},
      {"RMSNormalization", root_mean_square, "axis epsilon stash_type"},
      {"SimplifiedLayerNormalization", simplified_layer, "axis epsilon stash_type"},
      {"Softmax", [](Call& call) { return softmax(call[0], softmax_axes(call)); }, "axis"},
  };
}

}  // namespace lazuli::onnx
