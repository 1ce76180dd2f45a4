// What OpenCL fuses with a product: narrow and quantised weights, and attention.
#include "tests/support/opencl.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

constexpr Tolerance kNear{1e-4, 1e-4, true};
constexpr ir::Thresholds kStreamAlways{.skipped_keys = 0, .streamed_score_bytes = 0};

Arrays heads(const Shape& queries, const Shape& keys, std::int64_t values,
             DType dtype = DType::Float32) {
  Shape last = keys;
  last.back() = values;
  return {noise(1, queries, dtype), noise(2, keys, dtype), noise(3, last, dtype)};
}

NDArray scores_of(const Arrays& v) { return matmul(v[0], swapaxes(v[1], -1, -2)) * 0.4; }
NDArray causal(const Arrays& v) { return attention(v[0], v[1], v[2], {.is_causal = true}); }

// All three, as one array.
NDArray causal_gradients(const Arrays& v) {
  Arrays flat;
  for (const NDArray& each : grad([](const Arrays& x) { return sum(square(causal(x))); })(v))
    flat.push_back(reshape(each, {-1}));
  return concatenate(flat);
}

void expect_one_kernel(const std::string& form, const Function& function, const Arrays& inputs,
                       Tolerance tolerance = kNear) {
  const Report report = explain(Graph::of({function(inputs)}));
  EXPECT_EQ(report.kernels.size(), 1U) << report.text();
  EXPECT_TRUE(has(report.kernels[0].implementation, form));
  EXPECT_TRUE(agrees_with_reference(function, inputs, tolerance)) << form;
}

void expect_weights_in_place() {
  const auto bytes = [](const Shape& shape, DType dtype) {
    return evaluated((reshape(arange(ir::element_count(shape)), shape) * 37 % 251).astype(dtype));
  };
  const auto quantized = [](const Arrays& v) { return relu(quantized_matmul(v[0], {v[1], v[2]})); };
  const NDArray x = noise(1, {9, 96}), scales = evaluated(noise(2, {21, 3, 1}) / 100);
  expect_one_kernel("tiles", quantized, {x, bytes({21, 3, 32}, DType::Int8), scales});
  expect_one_kernel("tiles", quantized, {x, bytes({21, 3, 16}, DType::UInt8), scales});
  // The lanes of a vector then lie in several groups.
  expect_one_kernel("tiles", quantized,
                    {noise(1, {9, 18}), bytes({21, 3, 3}, DType::UInt8), scales});
  expect_one_kernel("tiles",
                    [](const Arrays& v) { return matmul(v[0], v[1].astype(DType::Float32)); },
                    {x, noise(2, {96, 21}, DType::BFloat16)});
}

TEST_P(OpenClKernels, NarrowAndQuantisedWeightsAreReadInPlace) { expect_weights_in_place(); }

TEST_P(OpenClKernels, AttentionWalksItsKeysOnce) {
  expect_one_kernel("32x32 scores in local memory, 1 walk", causal,
                    heads({2, 60, 8}, {1, 90, 8}, 5));
}

TEST_P(OpenClKernels, TheGradientOfAttentionAlsoWalksTheQueries) {
  const ThresholdsGuard thresholds(&kStreamAlways);
  const Arrays x = heads({1, 2, 37, 4}, {1, 1, 41, 4}, 3);
  const auto compiled = compile(causal_gradients);
  EXPECT_TRUE(has(explain(Graph::of(compiled, x)).text(), "one along the queries, which skips"));
  EXPECT_TRUE(agrees_with_reference(compiled, x, kNear));
}

// With the kernels of a CPU too.
class OpenClProducts : public OnEveryDevice {
  ThresholdsGuard thresholds_{&kStreamAlways};
};
RUN_ON(OpenClProducts, (std::vector<std::string>{"opencl", "opencl_gpu"}));

TEST_P(OpenClProducts, WeightsAreReadInPlace) { expect_weights_in_place(); }

TEST_P(OpenClProducts, AnEpilogueMayTransposeAResultWithAPartialVector) {
  expect_one_kernel("tiles", [](const Arrays& v) { return conv(v[0], v[1]); },
                    {noise(1, {2, 1, 7, 6}), noise(2, {9, 1, 1, 1})});
}

TEST_P(OpenClProducts, ASoftmaxKeepsItsEdgeValues) {
  Arrays x = heads({4, 128, 4}, {4, 190, 4}, 70);
  const NDArray key = arange(190), query = reshape(arange(128), {128, 1});
  // The first tiles are hidden or far below the later ones, one query sees nothing, and two see a
  // NaN or an infinity. The values are nearly as large as floats can be.
  NDArray bias = where(key < query || query == 5, -HUGE_VALF, where(key < 100, -300.0F, 0.0F));
  x.push_back(evaluated(bias.at(7, 150).set(kNan).at(9, 180).set(kInf)));
  x[2] = evaluated(1e38F + x[2] * 1e37F);
  expect_one_kernel(
      "1 walk", [](const Arrays& v) { return attention(v[0], v[1], v[2], {.mask = v[3]}); }, x);
  expect_one_kernel(
      "1 walk", [](const Arrays& v) { return matmul(softmax(scores_of(v) + v[3]), v[2]); }, x);
}

TEST_P(OpenClProducts, OtherFormulasTakeAWalkForEachReduction) {
  const auto unshifted = [](const Arrays& v) {
    const NDArray e = exp(scores_of(v));
    return matmul(e / sum(e, -1, keepdims), v[2]);
  };
  expect_one_kernel("2 walks", unshifted, heads({2, 53, 8}, {2, 71, 8}, 20, DType::Float64));
}

TEST_P(OpenClProducts, TheGradientOfAttentionStoresNoScores) {
  const Arrays x = heads({1, 4, 131, 4}, {1, 2, 150, 4}, 5);
  EXPECT_LT(explain(Graph::of({causal_gradients(x)})).peak_bytes,
            4 * 131 * 150 * sizeof(float) / 4);
  EXPECT_TRUE(agrees_with_reference(causal_gradients, x, kNear));
}

}  // namespace
}  // namespace lazuli::testing
