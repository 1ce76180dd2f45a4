// Convolution: its definition, each way of running it, and what fuses into it.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;
constexpr Tolerance kRounding{1e-4, 1e-4, true};

class ConvolutionOps : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(ConvolutionOps);

TEST_P(ConvolutionOps, FollowPyTorch) {
  const NDArray x = reshape(arange(1.0, 6.0), {1, 1, 5});
  const NDArray w = array({1.0F, 10.0F}, {1, 1, 2});
  EXPECT_TRUE(holds(conv(x, w), {21, 32, 43, 54}));
  EXPECT_TRUE(
      holds(conv(x, w, array({0.5F}), {.stride = {2}, .padding = {1}}), {10.5, 32.5, 54.5}));
  EXPECT_TRUE(holds(conv(x, w, {.padding_after = {1}, .dilation = {3}}), {41, 52, 3}));
  EXPECT_TRUE(holds(
      conv_transpose(x(ellipsis, Slice{.stop = 2}), w, {.stride = {3}, .output_padding = {1}}),
      {1, 10, 0, 2, 20, 0}));
  const NDArray image = reshape(arange(8.0), {1, 2, 2, 2});
  EXPECT_TRUE(holds(conv(image, array({1.0F, 0.0F, 0.0F, 2.0F}, {2, 1, 1, 2}), {.groups = 2}),
                    {0, 2, 10, 14}));
}

TEST_P(ConvolutionOps, TheTransposeIsTheAdjoint) {
  const ConvOptions options{.stride = {2, 3}, .padding = {1, 0}, .dilation = {2, 1}, .groups = 2};
  const NDArray x = noise(1, {2, 4, 9, 8});
  const NDArray w = noise(2, {6, 2, 3, 2});
  const NDArray y = conv(x, w, options);
  const NDArray probe = noise(3, y.shape());
  EXPECT_TRUE(matches(sum(y * probe), sum(x * conv_transpose(probe, w, options)), kRounding));
}

TEST_P(ConvolutionOps, ErrorsNameTheShapes) {
  const NDArray x = zeros({1, 4, 5, 5});
  EXPECT_TRUE(
      fails_with([&] { conv(x, zeros({2, 3, 1, 1})); }, {"conv", "(1,4,5,5)", "for 3 channels"}));
  EXPECT_TRUE(fails_with([&] { conv(x, zeros({3, 2, 1, 1}), {.groups = 2}); }, {"2 groups"}));
  EXPECT_TRUE(fails_with([&] { conv(x, zeros({2, 4, 6, 1})); }, {"no window fits"}));
  EXPECT_TRUE(fails_with([&] { conv(x, zeros({2, 4, 1, 1}), {.stride = {0}}); }, {"stride"}));
  EXPECT_TRUE(fails_with([&] { conv(x, zeros({2, 4, 1, 1}), zeros({3})); }, {"bias (3,)"}));
  EXPECT_TRUE(fails_with([&] { conv(x(0, 0), x(0, 0)); }, {"(5,5)", "1 to 3 axes"}));
}

class Convolutions : public OnEveryDevice {
 protected:
  // A bottleneck of a residual network, with a batch norm after each convolution.
  static NDArray block(const NDArray& x, const Arrays& w) {
    const auto layer = [&](const NDArray& input, const NDArray& weights,
                           const ConvOptions& options = {}) {
      const NDArray& statistic = w[weights.shape(0) == 16 ? 3 : 4];
      return batch_norm(conv(input, weights, options), statistic, abs(statistic), statistic,
                        statistic);
    };
    return relu(layer(relu(layer(relu(layer(x, w[0])), w[1], {.padding = {1}})), w[2]) + x);
  }
  static Arrays block_weights() {
    return {noise(2, {16, 32, 1, 1}), noise(3, {16, 16, 3, 3}), noise(4, {32, 16, 1, 1}),
            noise(5, {16}), noise(6, {32})};
  }
};
RUN_ON_EVERY_BACKEND(Convolutions);

TEST_P(Convolutions, EveryGeometryAgreesWithTheReference) {
  struct Case {
    Shape input;
    Shape weights;
    ConvOptions options;
  };
  const std::vector<Case> cases{
      {{2, 5, 19}, {7, 5, 4}, {.stride = {3}, .padding = {2}}},
      {{1, 3, 12, 11}, {20, 3, 7, 7}, {.stride = {2}, .padding = {3}}},
      {{2, 18, 6, 7}, {18, 1, 3, 3}, {.padding = {1}, .groups = 18}},
      {{1, 12, 7, 5},
       {18, 4, 2, 3},
       {.padding = {1, 0}, .padding_after = {0, 2}, .dilation = {2, 1}, .groups = 3}},
      {{1, 6, 3, 3}, {8, 6, 1, 2}, {.padding = {3}}},
      {{2, 4, 4, 5, 3}, {6, 4, 2, 3, 1}, {.stride = {1, 2, 2}, .padding = {1, 1, 0}}}};
  Comparisons all;
  for (const auto& [input, weights, options] : cases) {
    const Arrays operands{noise(1, input), noise(2, weights), noise(3, {weights[0]})};
    all.add([&](const Arrays& v) { return relu(conv(v[0], v[1], v[2], options)); }, operands,
            kRounding);
    all.add([&](const Arrays& v) { return conv_transpose(v[0], v[1], options); },
            {noise(4, conv(operands[0], operands[1], options).shape()), operands[1]}, kRounding);
  }
}

TEST_P(Convolutions, EveryTypeAgreesWithTheReference) {
  Comparisons all;
  for (const DType dtype :
       {DType::Float64, DType::Float16, DType::BFloat16, DType::Int8, DType::Int64}) {
    const auto whole = [&](int key, const Shape& shape) {
      return evaluated(round(noise(key, shape) * 2).astype(dtype));
    };
    for (const int groups : {1, 6}) {
      all.add([&](const Arrays& v) { return conv(v[0], v[1], {.padding = {1}, .groups = groups}); },
              {whole(1, {2, 6, 5, 4}), whole(2, {6, 6 / groups, 3, 2})},
              {.ignores_sign_of_zero = true});
    }
  }
}

TEST_P(Convolutions, NaNReachesOnlyItsWindows) {
  const NDArray x = evaluated(noise(1, {1, 16, 6, 6}).at(0, 3, 2, 0).set(kNan));
  EXPECT_TRUE(agrees_with_reference(
      [](const Arrays& v) { return relu(conv(v[0], v[1], {.padding = {1}})); },
      {x, noise(2, {16, 16, 3, 3})}, kRounding));
}

// oneDNN has generated post-ops for the usual geometries, and scalar ones for some others.
TEST(ConvolutionPostOps, KeepNaNInEveryKernel) {
  using Unary = NDArray (*)(const NDArrayOrScalar&);
  const NDArray x = evaluated(round(noise(1, {2, 18, 4, 4})).at(0, 3, 2, 1).set(kNan));
  const std::vector<ConvOptions> geometries{
      {},
      {.stride = {1, 2}, .padding = {1, 0}, .padding_after = {0, 0}, .dilation = {2}},
      {.stride = {2}, .dilation = {2}, .groups = 6}};
  for (const ConvOptions& options : geometries) {
    const NDArray w = evaluated(round(noise(2, {18, 18 / options.groups, 2, 2})));
    for (const Unary op : std::vector<Unary>{abs, relu, sqrt, round, tanh, sigmoid, gelu, silu}) {
      EXPECT_TRUE(agrees_with_reference(
          [&](const Arrays& v) { return op(conv(v[0], v[1], options)); }, {x, w}, kRounding));
      EXPECT_TRUE(agrees_with_reference(
          [&](const Arrays& v) { return op(conv_transpose(v[0], v[1], options)); }, {x, w},
          kRounding));
    }
  }
}

TEST_P(Convolutions, AnInfiniteWeightTimesThePaddingIsNaN) {
  const NDArray x = evaluated(ones({1, 16, 3}));
  const NDArray w = evaluated(ones({16, 16, 3}).at(5, 5, 0).set(kInf));
  EXPECT_TRUE(holds(conv(x, w, {.padding = {1}})(0, 5), {kNan, kInf, kInf}));
  EXPECT_TRUE(holds(conv_transpose(x, w, {.stride = {2}, .padding = {1}})(0, 5),
                    {kNan, kInf, kNan, kInf, kNan}));
}

TEST_P(Convolutions, ATransposedOneOfWholeStepsIsAnOrdinaryOne) {
  const std::vector<std::tuple<Shape, Shape, ConvOptions>> cases{
      {{1, 5, 19}, {5, 3, 8}, {.stride = {4}, .padding = {2}}},
      {{2, 3, 4, 5},
       {3, 4, 2, 6},
       {.stride = {2, 3}, .padding = {0, 4}, .output_padding = {0, 1}}}};
  for (const auto& [input, weights, options] : cases) {
    const auto function = [&](const Arrays& v) { return conv_transpose(v[0], v[1], options); };
    const NDArray x = noise(1, input), w = noise(2, weights);
    EXPECT_EQ(count(plan_text(function({x, w})), "conv_transpose"), 0);
    EXPECT_TRUE(agrees_with_reference(function, {x, w}, kRounding));
    const NDArray bad = evaluated(reshape(reshape(w, {-1}).at(1).set(kInf), weights));
    EXPECT_TRUE(agrees_with_reference(function, {x, bad}, kRounding));
  }
}

TEST_P(Convolutions, ALayerWithItsNormSumAndReluIsOneLaunch) {
  const Arrays w = block_weights();
  const auto network =
      compile([&](const NDArray& x) { return mean(block(block(x, w), w), {2, 3}); });
  const NDArray x = noise(1, {2, 32, 8, 8});
  network(x);
  const auto before = stats().kernels_launched;
  const NDArray result = network(x);
  EXPECT_EQ(stats().kernels_launched - before, 6U + 2U)
      << explain(Graph::of(network, x)).text();  // And the first transpose, and the mean.
  Arrays inputs = w;
  inputs.push_back(x);
  for (NDArray& input : inputs) input = input.to(Device::reference());
  EXPECT_TRUE(
      matches(result, mean(block(block(inputs.back(), inputs), inputs), {2, 3}), {1e-3, 1e-3}));
}

TEST_P(Convolutions, TheLayoutCarriesThroughPoolsSlicesAndConcatenations) {
  const auto network = [](const Arrays& v) {
    const NDArray first = conv(v[0], v[1]);
    const NDArray both = concatenate({max_pool(first, {2}), avg_pool(first, {2})}, 1);
    const NDArray gated = both * sigmoid(mean(both, {2, 3}, keepdims));
    return conv(resize(gated(Slice{}, Slice{2, 10}), {7, 5}, {.method = Interpolation::Nearest}),
                v[1]);
  };
  const Arrays inputs{noise(1, {2, 8, 10, 10}), noise(2, {8, 8, 3, 3})};
  EXPECT_EQ(count(Graph::of({network(inputs)}).after("dce").text(), "axes=[0,3,1,2]"), 1);
  EXPECT_TRUE(agrees_with_reference(network, inputs, kRounding));
}

}  // namespace
}  // namespace lazuli::testing
