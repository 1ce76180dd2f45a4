// The random operators, and how a model's seed decides what they draw.
#include <set>
#include <thread>

#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-5, true};

constexpr const char* kNoisy =
    "g (float[n] x) => (float[n] y) { r = RandomNormalLike(x)  y = Add(x, r) }";

Floats draw(const onnx::Model& model) { return model({zeros({8})})[0].to_vector<float>(); }
double mean_of(const NDArray& x) { return mean(x.astype(DType::Float32)).item<double>(); }

class OnnxRandom : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxRandom);

TEST_P(OnnxRandom, EachCallDrawsAfreshAndASeedRepeatsTheSequence) {
  const onnx::Model model = onnx_model(kNoisy);
  EXPECT_NE(draw(model), draw(model));
  EXPECT_NE(draw(onnx_model(kNoisy)), draw(onnx_model(kNoisy)));

  const onnx::Model seeded = model.with_seed(7), again = onnx_model(kNoisy).with_seed(array(7));
  const Floats first = draw(seeded), second = draw(seeded);
  EXPECT_NE(first, second);
  EXPECT_EQ(draw(again), first);
  EXPECT_EQ(draw(onnx::Model(again)), second);
  EXPECT_NE(draw(model.with_seed(8)), second);
  EXPECT_EQ(draw(model.with_seed(-1)), draw(model.with_seed(UINT64_MAX)));
}

TEST_P(OnnxRandom, ANewCallOrSeedBuildsNoPlan) {
  const onnx::Model model = onnx_model(kNoisy);
  draw(model);
  const auto before = stats().plans_built;
  for (const int seed : {1, 2, 3}) EXPECT_NE(draw(model.with_seed(seed)), draw(model));
  EXPECT_EQ(stats().plans_built, before);
}

TEST_P(OnnxRandom, DistributionsHaveTheirParameters) {
  const std::vector<NDArray> y = onnx_model(R"(
    g (float[20000] p) => (float[20000] n, float16[20000] u, bool[20000] b, int32[1, 20000] m)
        <float[1, 4] weights = {1, 0, 3, 0}> {
      n = RandomNormal<shape = [20000], mean = 3.0, scale = 2.0>()
      u = RandomUniformLike<dtype = 10, low = -2.0, high = 6.0>(p)
      b = Bernoulli<dtype = 9>(p)
      logits = Log(weights)
      m = Multinomial<sample_size = 20000>(logits)
    })")
                                     .with_seed(1)({full({20000}, 0.2)});
  EXPECT_NEAR(mean_of(y[0]), 3, 0.06);
  EXPECT_NEAR(mean_of(square(y[0] - 3)), 4, 0.2);
  EXPECT_NEAR(mean_of(y[1]), 2, 0.08);
  EXPECT_EQ(mean_of(y[1] < -2 || y[1] >= 6), 0);
  EXPECT_NEAR(mean_of(y[2]), 0.2, 0.015);
  EXPECT_NEAR(mean_of(y[3] == 2), 0.75, 0.015);
  EXPECT_EQ(mean_of(y[3] != 0 && y[3] != 2), 0);
}

TEST_P(OnnxRandom, DropoutScalesWhatItKeepsOnlyInTraining) {
  const onnx::Model model = onnx_model(R"(
    g (float[n] x, float ratio, bool trains) => (float[n] y, bool[n] mask) {
      y, mask = Dropout(x, ratio, trains)
    })")
                                .with_seed(1);
  const NDArray x = noise(1, {10000}), ratio = array(0.75F), off = array(false);
  const std::vector<NDArray> y = model({x, ratio, array(true)});
  EXPECT_NEAR(mean_of(y[1]), 0.25, 0.02);
  EXPECT_TRUE(matches(y[0], where(y[1], 4 * x, 0), kRounding));
  // It draws nothing, so it needs no seed.
  EXPECT_TRUE(matches(compile([&](const NDArray& v) { return model({v, ratio, off})[0]; })(x), x));
  EXPECT_EQ(model.graph({x, ratio, off}).inputs().size(), 2U);
}

TEST_P(OnnxRandom, NodesFunctionCallsAndIterationsDrawIndependently) {
  const NDArray y = onnx_model(R"(
    g () => (float[7, 4] y) <int64 three = {3}, bool go = {1}> {
      a = RandomUniform<shape = [1, 4]>()
      b = RandomUniform<shape = [1, 4]>()
      c = local.Noise()
      d = local.Noise()
      e = Loop(three, go) <body = step (int64 i, bool was) => (bool on, float[4] r) {
        on = Identity(was)
        r = RandomUniform<shape = [4], seed = 5.0>()
      }>
      y = Concat<axis = 0>(a, b, c, d, e)
    }
    <domain: "local", opset_import: ["": 21]>
    Noise () => (r) { r = RandomUniform<shape = [1, 4]>() })")
                        .with_seed(1)()[0];
  EXPECT_EQ(unique(y).size(), 28);
}

TEST(OnnxSeeds, ANodesOwnSeedRepeatsInEveryModel) {
  const auto loaded = [](const std::string& seed) {
    return onnx_model(
        "g () => (float[8] own, float[8] other) { own = RandomNormal<shape = [8], "
        "seed = " +
        seed + ">()  other = RandomNormal<shape = [8]>() }");
  };
  const onnx::Model model = loaded("3.0");
  const std::vector<NDArray> first = model(), again = loaded("3.0")();
  EXPECT_TRUE(matches(again[0], first[0]));
  EXPECT_FALSE(matches(again[1], first[1]));
  EXPECT_FALSE(matches(model()[0], first[0]));
  EXPECT_FALSE(matches(loaded("4.0")()[0], first[0]));
  EXPECT_FALSE(matches(model.with_seed(1)()[0], model.with_seed(2)()[0]));
}

TEST_P(OnnxRandom, ACompiledFunctionTakesTheSeedAsAnArgument) {
  const onnx::Model model = onnx_model(kNoisy);
  const auto twice = [&](const NDArray& x, const NDArrayOrScalar& seed) {
    const onnx::Model seeded = model.with_seed(seed);
    return seeded(seeded({x}))[0];
  };
  const auto compiled = compile(twice);
  const NDArray x = noise(1, {8});
  for (const int seed : {1, -2}) {
    EXPECT_TRUE(matches(compiled(x, seed), twice(x, seed), kRounding));
    EXPECT_TRUE(matches(compiled(x, array(seed)), twice(x, seed), kRounding));
  }
  EXPECT_TRUE(
      matches(compile([&](const NDArray& v) { return twice(v, 5); })(x), twice(x, 5), kRounding));
}

TEST(OnnxSeeds, NoiseIsNeverFrozenByAccident) {
  const onnx::Model model = onnx_model(kNoisy);
  for (const onnx::Model& captured : {model, model.with_seed(1)}) {
    const auto f = compile([&](const NDArray& x) { return captured({x}); });
    EXPECT_TRUE(fails_with([&] { f(ones({8})); }, {"with_seed", "random_test.cpp"}));
  }
  EXPECT_TRUE(fails_with([&] { model({placeholder("x", {8})}); }, {"with_seed"}));
  const auto slope = grad([&](const NDArray& x) { return sum(square(model({x})[0])); });
  EXPECT_FALSE(matches(slope(ones({8})), slope(ones({8}))));
  EXPECT_TRUE(fails_with([&] { (void)model.with_seed(0.5); }, {"must be an integer"}));
  EXPECT_TRUE(fails_with([&] { (void)model.with_seed(array({1, 2})); }, {"shape (2,)"}));
}

TEST_P(OnnxRandom, AGraphTakesTheSeedAsItsLastInput) {
  const onnx::Model model = onnx_model(kNoisy);
  const NDArray x = noise(1, {8});
  const Graph graph = Graph::parse(model.graph({x}).text());
  EXPECT_EQ(graph.node(graph.inputs().at(1)).name, "seed");
  for (const std::int64_t seed : {3, -4})
    EXPECT_TRUE(matches(graph({x, array(seed)})[0], model.with_seed(seed)({x})[0], kRounding));
}

TEST_P(OnnxRandom, DrawsMayDecideAShape) {
  const onnx::Model model = onnx_model(R"(
    g (float[200] p) => (int64[1, ?] y) { b = Bernoulli(p)  y = NonZero(b) })");
  const NDArray p = full({200}, 0.5), first = model.with_seed(1)({p})[0];
  EXPECT_FALSE(matches(model.with_seed(2)({p})[0], first));
  EXPECT_TRUE(matches(model.with_seed(1)({p})[0], first));
  EXPECT_TRUE(matches(model.with_seed(1).graph({p})()[0], first));
  const auto f = compile([&](const NDArrayOrScalar& seed) { return model.with_seed(seed)({p}); });
  EXPECT_TRUE(fails_with([&] { f(1); }, {"NonZero", "the seed decides a shape"}));
}

// The sketch has one of the equal random nodes, and the model must still tell them apart.
TEST_P(OnnxRandom, EqualLayersDrawTheirOwnNumbersAtEverySize) {
  std::string text = "g (float[n] x0) => (float[n] x8) {";
  for (int i = 0; i < 8; ++i)
    text += cat(" r", i, " = RandomUniformLike(x", i, ") x", i + 1, " = Add(x", i, ", r", i, ")");
  const onnx::Model model = onnx_model(text + "}");
  for (int size = 5; size < 15; ++size) {
    const NDArray x = zeros({size});
    EXPECT_TRUE(matches(model.with_seed(size)({x})[0],
                        onnx_model(text + "}").with_seed(size)({x})[0], kRounding));
  }
}

TEST(OnnxSeeds, ThreadsShareOneSequence) {
  const onnx::Model model = onnx_model(kNoisy).with_seed(1), alone = model.with_seed(1);
  std::vector<Floats> drawn(80);
  std::set<Floats> expected;
  {
    std::vector<std::jthread> threads;
    for (std::size_t first = 0; first < drawn.size(); first += 20) {
      threads.emplace_back([&, first] {
        for (std::size_t i = first; i < first + 20; ++i) drawn[i] = draw(model);
      });
    }
  }
  for (std::size_t i = 0; i < drawn.size(); ++i) expected.insert(draw(alone));
  EXPECT_EQ(expected.size(), drawn.size());
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()), expected);
}

}  // namespace
}  // namespace lazuli::testing
