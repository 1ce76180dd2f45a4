// Random numbers. The importer gives each of these nodes its key as a last input.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

NDArray key_of(const Call& call) { return call[call.input_count() - 1]; }

// The forms without an input have a default for the attribute.
DType type_of(const Call& call) {
  return call.has("dtype") ? dtype_from_onnx(call.integer("dtype")) : call.dtype(0);
}

Shape shape_of(const Call& call) {
  return call.input_count() > 1 ? call.shape(0) : call.attribute<Shape>("shape");
}

NDArray normal(Call& call) {
  return random::normal(key_of(call), shape_of(call), call.real("mean"), call.real("scale"),
                        type_of(call));
}

NDArray uniform(Call& call) {
  return random::uniform(key_of(call), shape_of(call), call.real("low"), call.real("high"),
                         type_of(call));
}

// The standard's function body has the comparison the wrong way round.
NDArray bernoulli(Call& call) {
  return random::bernoulli(key_of(call), call.shape(0), widened(call[0])).astype(type_of(call));
}

// The input holds logarithms of weights. A sample is the number of running totals that do not pass
// a uniform share of the whole, so a class of weight 0 is never drawn.
NDArray multinomial(Call& call) {
  const NDArray logits = widened(call[0]);
  const std::int64_t count = call.integer("sample_size");
  if (logits.ndim() != 2 || logits.shape(1) == 0)
    fail("the input ", logits.shape(), " must have a batch, and at least one class");
  if (count < 0) fail("the sample_size ", count, " is negative");
  const DType dtype = type_of(call);
  if (!is_integer(dtype)) fail("the result must be of integers, not ", dtype);
  const NDArray totals = expand_dims(cumsum(exp(logits - max(logits, 1, keepdims)), 1), 1);
  const NDArray shares =
      random::uniform(key_of(call), {logits.shape(0), count, 1}, 0, 1, logits.dtype());
  const NDArray passed =
      totals(ellipsis, Slice{.stop = -1}) <= shares * totals(ellipsis, Slice{-1});
  return sum(passed.astype(DType::Int32), 2).astype(dtype);
}

Arrays dropout(Call& call) {
  const NDArray x = call[0];
  const bool is_training = call.has(2) && call.is_true(call.value(2));
  // A ratio that comes with the data stays an input of the plan.
  const bool is_known = is_training && call.has(1) && call.value(1).stage != Stage::Run;
  if (!is_training || (is_known && call.real(1) == 0))
    return {x, ones(x.shape(), call.opset() < 10 ? x.dtype() : DType::Bool)};
  if (is_known && !(call.real(1) > 0 && call.real(1) < 1))
    fail("the ratio must be at least 0 and below 1, not ", call.real(1));
  const DType working = ir::widen_half(x.dtype());
  const NDArray share = 1 - (call.has(1) ? reshape(call[1], {}) : full({}, 0.5)).astype(working);
  const NDArray is_kept = random::bernoulli(key_of(call), x.shape(), share);
  return {where(is_kept, widened(x) / share, 0).astype(x.dtype()), is_kept};
}

}  // namespace

Family random_operators() {
  return {
      {"Bernoulli", bernoulli, "dtype seed"},
      {"Dropout", dropout, "ratio seed"},
      {"Multinomial", multinomial, "dtype sample_size seed"},
      {"RandomNormal", normal, "dtype mean scale seed shape"},
      {"RandomNormalLike", normal, "dtype mean scale seed"},
      {"RandomUniform", uniform, "dtype high low seed shape"},
      {"RandomUniformLike", uniform, "dtype high low seed"},
  };
}

}  // namespace lazuli::onnx
