// What the transforms promise besides their rules: forms, nesting, edge values, errors and memory.
#include <cmath>

#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

struct Layer {
  NDArray weight;
  std::optional<NDArray> bias;
  std::string name;
};

}  // namespace
}  // namespace lazuli::testing

template <>
struct lazuli::Members<lazuli::testing::Layer> {
  static auto of(auto& layer) { return std::tie(layer.weight, layer.bias, layer.name); }
};

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-5, 1e-6, true};

NDArray slope(const std::function<NDArray(const NDArray&)>& function, const Doubles& x) {
  return grad([&](const NDArray& v) { return sum(function(v)); })(of(DType::Float32, x));
}

class Transforms : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(Transforms);

TEST_P(Transforms, GradientsHaveTheFormOfTheArgument) {
  using Model = std::map<std::string, std::vector<Layer>>;
  const Model model{{"used", {{array({1.0f, 2.0f}), array({5.0f}), "first"}}},
                    {"unused", {{ones({3}, DType::Float16), std::nullopt, "second"}}}};
  const auto loss = [](const Model& m, const NDArray& x, double scale) {
    const Layer& layer = m.at("used")[0];
    return std::pair(scale * sum(layer.weight * x + layer.bias.value()), argmax(layer.weight));
  };
  const auto [result, gradient] = value_and_grad(loss)(model, array({3, 4}), 2.0);
  EXPECT_TRUE(holds(result.first, {42}));
  EXPECT_TRUE(holds(result.second, {1}));
  EXPECT_TRUE(holds(gradient.at("used")[0].weight, {6, 8}));
  EXPECT_TRUE(holds(gradient.at("used")[0].bias.value(), {4}));
  EXPECT_TRUE(matches(gradient.at("unused")[0].weight, zeros({3}, DType::Float16)));
  EXPECT_EQ(gradient.at("unused")[0].name, "second");
}

TEST_P(Transforms, NestInEveryOrder) {
  const auto f = [](const NDArray& x) { return x * x * x; };
  const NDArray x = array({1.0f, 2.0f, 3.0f});
  const auto total = [&](const NDArray& v) { return sum(vmap(compile(f))(v)); };
  const auto forward = [&](const NDArray& v) { return jvp(grad(f), v, ones({})).second; };
  EXPECT_TRUE(holds(compile(vmap(grad(compile(f))))(x), {3, 12, 27}));
  EXPECT_TRUE(holds(grad(total)(x), {3, 12, 27}));
  EXPECT_TRUE(holds(vmap(forward)(x), {6, 12, 18}));
  EXPECT_TRUE(holds(vmap(grad(forward))(x), {6, 6, 6}));
}

TEST_P(Transforms, AnInnerTransformKeepsAnOuterVariableApart) {
  const auto outer = [](const NDArray& x) {
    return x * grad([&](const NDArray& y) { return x + y; })(x);
  };
  EXPECT_TRUE(holds(grad(outer)(full({}, 3.0)), {1}));
  const NDArray x = array({2.0f, 3.0f});
  EXPECT_TRUE(holds(grad([&](const NDArray& v) { return sum(v * x); })(x), {2, 3}));
  const auto row = [&](const NDArray& a) {
    return vmap([&](const NDArray& b) { return a - b; })(x);
  };
  EXPECT_TRUE(holds(vmap(row)(x), {0, -1, 1, 0}));
}

TEST_P(Transforms, ACompiledGradientFollowsItsNumbers) {
  const auto step =
      compile(grad([](const NDArray& x, const NDArrayOrScalar& k) { return sum(k * x * x); }));
  EXPECT_TRUE(holds(step(ones({2}), 2.0), {4, 4}));
  EXPECT_TRUE(holds(step(ones({2}), 3.0), {6, 6}));
}

TEST_P(Transforms, VmapTakesAnAxisForEachArgument) {
  const NDArray a = noise(1, {4, 3}), b = noise(2, {4});
  const auto both = [](const NDArray& x, const NDArray& y) { return std::pair(x * y, y); };
  const auto [product, repeated] = vmap(both, {1, std::nullopt}, -1)(a, b);
  EXPECT_TRUE(matches(product, a * expand_dims(b, 1)));
  EXPECT_TRUE(matches(repeated, broadcast_to(expand_dims(b, 1), {4, 3})));
  EXPECT_EQ(vmap([](const NDArray& x) { return max(x); })(ones({0, 3})).shape(), Shape{0});
}

TEST_P(Transforms, StopGradientHoldsAtEveryLevel) {
  const auto f = [](const NDArray& x) { return x * x * stop_gradient(x); };
  EXPECT_TRUE(holds(grad(f)(full({}, 3.0)), {18}));
  EXPECT_TRUE(holds(grad(grad(f))(full({}, 3.0)), {6}));
  EXPECT_TRUE(holds(jvp(vmap(f), array({3.0f}), array({1.0f})).second, {18}));
}

TEST_P(Transforms, EveryTransformUsesACustomRule) {
  const auto rounded = custom_vjp(
      [](const NDArray& x) { return round(x); },
      [](const NDArray& x, const NDArray& /*result*/, const NDArray& g) { return g * x * x; });
  const NDArray x = array({1.25f, 3.0f});
  const auto total = [&](const NDArray& v) { return sum(vmap(rounded)(v)); };
  EXPECT_TRUE(holds(rounded(x), {1, 3}));
  EXPECT_TRUE(holds(compile(grad(total))(x), {1.5625, 9}));
  EXPECT_TRUE(holds(jvp(rounded, x, 2 * ones({2})).second, {3.125, 18}));
  EXPECT_TRUE(holds(vmap(grad(grad(rounded)))(x), {2.5, 6}));
}

TEST_P(Transforms, SoftmaxAndTheNormsAreStable) {
  const Doubles far{1000, -1000, 1000, -kInf};
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return logsumexp(x); }, far), {0.5, 0, 0.5, 0},
                    kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return softmax(x)(0); }, far), {0.25, 0, -0.25, 0},
                    kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return log_softmax(x)(1); }, far),
                    {-0.5, 1, -0.5, 0}, kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return logaddexp(x, 0); }, {1000, 0, -1000}),
                    {1, 0.5, 0}, kRounding));
  EXPECT_TRUE(
      holds(slope([](const NDArray& x) { return layer_norm(x, 1, 0, 0.25)(0); }, {1e6, 1e6}),
            {1, -1}, kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return rms_norm(x, 1, 0.25); }, {0, 0}), {2, 2},
                    kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return sigmoid(x) + tanh(x); }, {200, -200}),
                    {0, 0}, kRounding));
}

TEST_P(Transforms, LogaddexpIsSmoothAtATie) {
  const auto softplus = [](const NDArray& x) { return logaddexp(x, 0); };
  EXPECT_TRUE(holds(grad(grad(softplus))(zeros({})), {0.25}, kRounding));
}

TEST_P(Transforms, ACompiledFunctionsNumberHasItsUsualType) {
  const auto slope_at = compile([](const NDArrayOrScalar& k) {
    return grad([](const NDArray& x) { return x * x; })(k * 2.0);
  });
  EXPECT_TRUE(matches(slope_at(1.5), full({}, 6.0)));
}

TEST_P(Transforms, KinksTiesAndZerosHaveTheDocumentedDerivatives) {
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return relu(x) + abs(x); }, {0}), {0}, kRounding));
  EXPECT_TRUE(
      holds(slope([](const NDArray& x) { return max(x); }, {2, 1, 2}), {0.5, 0, 0.5}, kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return maximum(x, 1); }, {1}), {0.5}, kRounding));
  EXPECT_TRUE(
      holds(slope([](const NDArray& x) { return prod(x); }, {2, 0, 3}), {0, 6, 0}, kRounding));
  EXPECT_TRUE(
      holds(slope([](const NDArray& x) { return cumprod(x); }, {2, 0, 3}), {1, 8, 0}, kRounding));
  EXPECT_TRUE(holds(slope([](const NDArray& x) { return power(x, array({0, 1, 2})); }, {0}), {1},
                    kRounding));
}

TEST_P(Transforms, ACastGivesTheGradientInTheArgumentsType) {
  const auto loss = [](const NDArray& x) { return sum(square(x.astype(DType::Float32))); };
  EXPECT_TRUE(matches(grad(loss)(of(DType::BFloat16, {1.5, -2})), of(DType::BFloat16, {3, -4})));
}

TEST(TransformErrors, SayWhatToDo) {
  const auto same = [](const NDArray& x) { return x; };
  const NDArray x = ones({2});
  EXPECT_TRUE(
      fails_with([&] { grad(same)(x); }, {"grad", "(2,)", "sum or mean", "transforms_test.cpp"}));
  EXPECT_TRUE(fails_with([&] { grad(same)(array(1)); }, {"int32", "astype"}));
  EXPECT_TRUE(fails_with([&] { grad([](const NDArray& v) { return argmax(v); })(x); },
                         {"the loss is int64"}));
  const auto reads = [](const NDArray& v) { return sum(v) * sum(v).item<float>(); };
  EXPECT_TRUE(fails_with([&] { grad(reads)(x); }, {"item", "trac", "where"}));
  EXPECT_TRUE(fails_with([&] { vmap(reads)(x); }, {"item", "trac"}));
  EXPECT_TRUE(
      fails_with([&] { std::ignore = vjp(same, x, ones({3})); }, {"cotangent", "(3,)", "(2,)"}));
  EXPECT_TRUE(
      fails_with([&] { std::ignore = jvp(same, x, ones({3})); }, {"tangent", "(3,)", "(2,)"}));
  EXPECT_TRUE(fails_with([&] { vmap(std::plus())(x, ones({3})); }, {"3 slices", "std::nullopt"}));
  EXPECT_TRUE(fails_with([&] { vmap(same, 1)(x); }, {"vmap", "axis"}));
  const auto wrong = custom_vjp(same, [](auto&&, auto&&, const NDArray& g) { return sum(g); });
  EXPECT_TRUE(
      fails_with([&] { std::ignore = vjp(wrong, x, x); }, {"custom_vjp", "the rule's result"}));
  using Named = std::map<std::string, NDArray>;
  const auto first = [](const Named& named) { return named.begin()->second; };
  EXPECT_TRUE(fails_with([&] { std::ignore = jvp(first, Named{{"a", x}}, Named{{"b", x}}); },
                         {"other keys"}));
  EXPECT_TRUE(holds(grad(same)(ones({})), {1}));
}

TEST(TransformErrors, AValueThatEscapesItsTraceCannotBeRead) {
  NDArray escaped;
  grad([&](const NDArray& x) { return escaped = x * x; })(ones({}));
  EXPECT_TRUE(fails_with([&] { eval(escaped + 1); }, {"trac"}));
}

class TrainingStep : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(TrainingStep);

// A copy of the weights and their momentum would be four matrices. The gradients are two.
TEST_P(TrainingStep, UpdatesItsWeightsInPlace) {
  constexpr std::size_t kMatrix = sizeof(float) * 512 * 512;
  const NDArray x = noise(1, {4, 512});
  const auto loss = [&](const Arrays& w) {
    return mean(square(matmul(tanh(matmul(x, w[0])), w[1])));
  };
  const auto step = compile([&](Arrays state) {
    const Arrays gradients = grad(loss)(Arrays{state[0], state[1]});
    for (std::size_t i = 0; i < 2; ++i)
      state[i] -= 0.1 * (state[i + 2] = 0.9 * state[i + 2] + gradients[i]);
    return state;
  });
  Arrays state{noise(2, {512, 512}) / 32, noise(3, {512, 512}) / 32, zeros({512, 512}),
               zeros({512, 512})};
  const auto before = loss(state).item<double>();
  eval(state);
  state = step(std::move(state));
  ResourceScope scope;
  for (int i = 0; i < 3; ++i) state = step(std::move(state));
  synchronize();
  EXPECT_LT(scope.live_bytes(), kMatrix / 4);
  EXPECT_LT(scope.peak_bytes(), 3 * kMatrix);
  EXPECT_LT(loss(state).item<double>(), before);
}

}  // namespace
}  // namespace lazuli::testing
