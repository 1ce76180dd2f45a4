// Linear models and the scaling of their features, from the domain ai.onnx.ml.
#include "frontend/onnx/operators/classical.hpp"

namespace lazuli::onnx {
namespace {

// A score of 0 stands for a class that is absent.
NDArray softmax_of_nonzero(const NDArray& x) {
  const NDArray weights = where(abs(x) > 1e-7, exp(x - max(x, 1, keepdims)), 0);
  return weights / sum(weights, 1, keepdims);
}

NDArray linear_scores(const Call& call) {
  const NDArray x = features_of(call);
  const Reals weights = floats_of(call, "coefficients"), biases = floats_of(call, "intercepts");
  if (weights.empty() || x.shape(1) == 0 || std::ssize(weights) % x.shape(1) != 0)
    fail("its ", weights.size(), " coefficients do not fit the input ", call.shape(0));
  NDArray y = matmul(x, transpose(reshape(float_array(weights, x.dtype()), {-1, x.shape(1)})));
  if (biases.empty()) return y;
  if (std::ssize(biases) != y.shape(1))
    fail("it needs ", y.shape(1), " intercepts, not ", biases.size());
  return y + float_array(biases, x.dtype());
}

NDArray regress(Call& call) {
  const NDArray y = linear_scores(call);
  if (y.shape(1) != call.integer("targets"))
    fail("its coefficients are for ", y.shape(1), " targets, not ", call.integer("targets"));
  return final_scores(call, y);
}

// One score stands for the second of two classes.
Arrays classify(Call& call) {
  const NDArray y = linear_scores(call);
  const NDArray scores = y.shape(1) == 1 ? concatenate({-y, y}, 1) : y;
  return {best_labels(call, "classlabels_ints", scores), final_scores(call, scores)};
}

NDArray normalized(Call& call) {
  using Norm = NDArray (*)(const NDArray&);
  const Norm norm_of = call.choice<Norm>(
      "norm", {{"MAX", [](const NDArray& x) { return max(x, 1, keepdims); }},
               {"L1", [](const NDArray& x) { return sum(abs(x), 1, keepdims); }},
               {"L2", [](const NDArray& x) { return sqrt(sum(x * x, 1, keepdims)); }}});
  const NDArray x = features_of(call), norm = norm_of(x);
  return reshape(where(norm == 0, x, x / norm), call.shape(0)).astype(DType::Float32);
}

NDArray scaled(Call& call) {
  const NDArray x = features_of(call);
  const NDArray y = (x - float_array(call.attribute<Reals>("offset"), x.dtype())) *
                    float_array(call.attribute<Reals>("scale"), x.dtype());
  return reshape(y, call.shape(0)).astype(DType::Float32);
}

}  // namespace

NDArray features_of(const Call& call) {
  const NDArray x = call[0];
  if (x.ndim() != 1 && x.ndim() != 2) fail("the input ", x.shape(), " must have one or two axes");
  return (x.ndim() == 1 ? expand_dims(x, 0) : x)
      .astype(x.dtype() == DType::Float64 ? x.dtype() : DType::Float32);
}

Reals floats_of(const Call& call, const std::string& name) {
  if (call.has(name)) return call.attribute<Reals>(name);
  const std::string tensor = name + "_as_tensor";
  return call.has(tensor) ? call.attribute<NDArray>(tensor).to_vector<double>() : Reals();
}

NDArray final_scores(const Call& call, const NDArray& scores) {
  using Transform = NDArray (*)(const NDArray&);
  const Transform transform = call.choice<Transform>(
      "post_transform", {{"NONE", [](const NDArray& x) { return x; }},
                         {"LOGISTIC", [](const NDArray& x) { return sigmoid(x); }},
                         {"SOFTMAX", [](const NDArray& x) { return softmax(x, 1); }},
                         {"SOFTMAX_ZERO", softmax_of_nonzero}});
  return transform(scores).astype(DType::Float32);
}

NDArray best_labels(const Call& call, std::string_view name, const NDArray& scores) {
  const auto& labels = call.attribute<Shape>(name);
  if (std::ssize(labels) != scores.shape(1))
    fail("it has ", labels.size(), " labels for ", scores.shape(1), " classes");
  return take(array(labels), argmax(scores, 1));
}

Family classical_operators() {
  return {
      // The standard gives `multi_class` no effect.
      {"ai.onnx.ml.LinearClassifier", classify,
       "classlabels_ints coefficients intercepts multi_class post_transform"},
      {"ai.onnx.ml.LinearRegressor", regress, "coefficients intercepts post_transform targets"},
      {"ai.onnx.ml.Normalizer", normalized, "norm"},
      {"ai.onnx.ml.Scaler", scaled, "offset scale"},
  };
}

}  // namespace lazuli::onnx
