// Calling imported models: shapes, specialisation, fusion, scopes and threads.
#include <thread>

#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-4, true};

constexpr const char* kFlatten = R"(
  g (float[batch, length, 4] x, float[batch, 1] shift) => (float[batch, ?] y) {
    sizes = Shape(x)
    zero = Constant<value_ints = [0]>()
    rest = Constant<value_ints = [-1]>()
    first = Gather(sizes, zero)
    shape = Concat<axis = 0>(first, rest)
    flat = Reshape(x, shape)
    y = Add(flat, shift)
  })";

constexpr const char* kReshape = R"(
  g (float[6] x, int64[2] shape) => (float[?, ?] y) { r = Reshape(x, shape)  y = Neg(r) })";

class OnnxModel : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxModel);

TEST_P(OnnxModel, SymbolicDimensionsBindAtEachCall) {
  const onnx::Model model = onnx_model(kFlatten);
  for (const Shape& shape : {Shape{2, 3, 4}, Shape{5, 1, 4}, Shape{2, 3, 4}, Shape{3, 0, 4}}) {
    const NDArray x = noise(1, shape), shift = noise(2, {shape[0], 1});
    EXPECT_TRUE(matches(model({x, shift})[0], reshape(x, {shape[0], shape[1] * 4}) + shift));
  }
}

TEST_P(OnnxModel, IsDifferentiatedAndBatchedAsOtherCodeIs) {
  const NDArray w = noise(1, {4, 3}), x = noise(2, {2, 4});
  const onnx::Model model = onnx_model(R"(
    g (float[batch, 4] x) => (float[batch, 3] y) { p = MatMul(x, w)  y = LogSoftmax(p) })",
                                       21, {{"w", w}});
  const auto imported = [&](const NDArray& v) { return model({v})[0](0, 1); };
  const auto written = [&](const NDArray& v) { return log_softmax(matmul(v, w))(0, 1); };
  EXPECT_TRUE(matches(grad(imported)(x), grad(written)(x), kRounding));
  const NDArray batch = stack({x, -x});
  EXPECT_TRUE(matches(compile(vmap(grad(imported)))(batch), vmap(grad(written))(batch), kRounding));
}

TEST_P(OnnxModel, AnInputThatDecidesAShapeSpecialisesThePlan) {
  const onnx::Model model = onnx_model(kReshape);
  const NDArray x = noise(1, {6});
  for (const Shape& shape : {Shape{2, 3}, Shape{6, 1}, Shape{2, 3}})
    EXPECT_TRUE(matches(model({x, array(shape)})[0], -reshape(x, shape)));
}

TEST_P(OnnxModel, ShapesMayDependOnMuchWorkOnTheData) {
  const NDArray w = noise(1, {80, 70});
  const onnx::Model model = onnx_model(R"(
    g (float[n, 70] x) => (float[?] y) <float zero = {0}> {
      t = Transpose(w)
      h = MatMul(x, t)
      positive = Greater(h, zero)
      places = NonZero(positive)
      tuples = Transpose(places)
      y = GatherND(h, tuples)
    })",
                                       21, {{"w", w}});
  for (const int key : {2, 3}) {
    const NDArray x = noise(key, {5, 70}), h = evaluated(matmul(x, transpose(w)));
    EXPECT_TRUE(matches(model({x})[0], h(h > 0), kRounding));
    EXPECT_TRUE(matches(model.graph({x})()[0], h(h > 0), kRounding));
  }
}

TEST_P(OnnxModel, GraphsForOtherShapesShareTheWeights) {
  const onnx::Model model = onnx_model("g (int64[n] i) => (float[n, 256] y) { y = Gather(w, i) }",
                                       21, {{"w", noise(1, {1024, 256})}});
  model({zeros({1}, DType::Int64)});
  const std::size_t before = stats().live_bytes;
  for (const int count : {2, 3, 4}) model({zeros({count}, DType::Int64)});
  EXPECT_EQ(stats().live_bytes, before);
}

TEST(Onnx, DescribesItsInputsAndTakesThemByName) {
  const onnx::Model model = onnx_model(kFlatten);
  ASSERT_EQ(model.inputs().size(), 2U);
  EXPECT_EQ(model.inputs()[0].shape->at(1).name, "length");
  EXPECT_EQ(model.inputs()[0].shape->at(2).size, 4);
  EXPECT_EQ(model.outputs()[0].dtype, DType::Float32);
  EXPECT_TRUE(
      holds(model.run({{"shift", ones({1, 1})}, {"x", ones({1, 1, 4})}}).at("y"), {2, 2, 2, 2}));
  EXPECT_TRUE(fails_with([&] { (void)model.run({{"x", ones({1})}}); }, {"\"shift\" is missing"}));
  EXPECT_TRUE(
      fails_with([&] { (void)model.run({{"z", ones({1})}}); }, {"no input \"z\"", "(x, shift)"}));
}

TEST(Onnx, RefusesInputsThatDoNotFit) {
  const onnx::Model model = onnx_model(kFlatten);
  EXPECT_TRUE(fails_with([&] { model({ones({1})}); },
                         {"takes 2 inputs (x, shift), not 1", "model_test.cpp"}));
  EXPECT_TRUE(fails_with(
      [&] { model({ones({2, 3, 5}), ones({2, 1})}); },
      {"\"x\" must be float32 of shape (batch,length,4), not float32 of shape (2,3,5)"}));
  EXPECT_TRUE(
      fails_with([&] { model({ones({2, 3, 4}), ones({3, 1})}); }, {"Add", "(2,12)", "(3,1)"}));
}

TEST_P(OnnxModel, OneDimensionNameMayStandForTwoSizes) {
  const onnx::Model model = onnx_model(
      "g (float[n, n] a, float[n, n] b) => (float[n, n] y) { y = Concat<axis = 0>(a, b) }");
  EXPECT_TRUE(holds(model({ones({1, 2}), zeros({2, 2})})[0], {1, 1, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(model({ones({2, 1}), zeros({1, 1})})[0], {1, 1, 0}));
}

TEST(Onnx, ShapeArithmeticFoldsAwayAndASecondCallBuildsNothing) {
  const onnx::Model model = onnx_model(kFlatten);
  const std::vector inputs{noise(1, {2, 3, 4}), noise(2, {2, 1})};
  EXPECT_EQ(model.graph(inputs).size(), 4U);
  model(inputs);
  const Stats before = stats();
  model(inputs);
  EXPECT_EQ(stats().plans_built, before.plans_built);
  EXPECT_EQ(stats().kernels_launched, before.kernels_launched + 1);
}

TEST(Onnx, ClearingTheCachesDropsItsPlans) {
  const onnx::Model model = onnx_model(kFlatten);
  clear_caches();
  const std::size_t empty = stats().cached_bytes;
  const std::vector inputs{noise(1, {2, 3, 4}), noise(2, {2, 1})};
  const NDArray first = model(inputs)[0];
  EXPECT_GT(stats().cached_bytes, empty);
  clear_caches();
  EXPECT_EQ(stats().cached_bytes, empty);
  EXPECT_TRUE(matches(model(inputs)[0], first));
}

TEST(Onnx, ASavedGraphKeepsTheInputNames) {
  const TemporaryFolder folder;
  const NDArray w = noise(1, {20, 30}), x = noise(2, {3, 20});
  const onnx::Model model =
      onnx_model(R"(g (float[n, 20] "in/put:0") => (float[n, 30] y) { y = MatMul("in/put:0", w) })",
                 21, {{"w", w}});
  model.graph({placeholder("other", {3, 20})}).save(folder / "m.lz");
  const Graph graph = Graph::load(folder / "m.lz");
  EXPECT_EQ(graph.node(graph.inputs()[0]).name, "in/put:0");
  EXPECT_TRUE(matches(graph({x})[0], matmul(x, w), kRounding));
}

TEST(Onnx, AGraphFreezesTheInputsThatDecideShapes) {
  const onnx::Model model = onnx_model(kReshape);
  const Graph graph = model.graph({placeholder("x", {6}), array(Shape{3, 2})});
  ASSERT_EQ(graph.inputs().size(), 1U);
  EXPECT_EQ(graph({ones({6})})[0].shape(), (Shape{3, 2}));
  EXPECT_TRUE(
      fails_with([&] { (void)model.graph({ones({6}), placeholder("s", {2}, DType::Int64)}); },
                 {"Reshape", "\"shape\" decides a shape"}));
}

TEST(Onnx, FusesWithTheCodeAroundItInsideCompile) {
  const onnx::Model model = onnx_model(kFlatten);
  const auto f =
      compile([&](const NDArray& x, const NDArray& shift) { return model({x * 2, shift})[0] + 1; });
  const NDArray x = noise(1, {2, 3, 4}), shift = noise(2, {2, 1});
  EXPECT_TRUE(matches(f(x, shift), reshape(x * 2, {2, 12}) + shift + 1));
  const auto before = stats().kernels_launched;
  f(x, shift);
  EXPECT_EQ(stats().kernels_launched, before + 1);
}

TEST(Onnx, AGeluSpeltWithErfIsAPostOp) {
  const onnx::Model model = onnx_model(R"(
    g (float[2, 8, 16] x) => (float[2, 8, 32] y) {
      p = MatMul(x, w)
      h = Add(b, p)
      root = Constant<value_float = 1.4142135>()
      one = Constant<value_float = 1.0>()
      half = Constant<value_float = 0.5>()
      scaled = Div(h, root)
      e = Erf(scaled)
      gate = Add(e, one)
      gated = Mul(h, gate)
      y = Mul(gated, half)
    })",
                                       13, {{"w", noise(1, {16, 32})}, {"b", noise(2, {32})}});
  const Graph graph = model.graph({ones({2, 8, 16})});
  EXPECT_EQ(explain(graph).kernels.size(), 1U);
  EXPECT_TRUE(has(graph.after("all").text(), "| gelu"));
}

TEST(Onnx, ConstantsAreFoldedWhenTheModelIsLoaded) {
  const NDArray w = (noise(1, {100, 100}) * 20).astype(DType::Int8), x = noise(2, {3, 100});
  const onnx::Model model = onnx_model(R"(
    g (float[3, 100] x) => (float[3, 100] y) <float scale = {0.25}> {
      real = DequantizeLinear(w, scale)
      y = MatMul(x, real)
    })",
                                       21, {{"w", w}});
  EXPECT_EQ(explain(model.graph({x})).kernels.size(), 1U);
  EXPECT_TRUE(matches(model({x})[0], matmul(x, w * 0.25), kRounding));
}

TEST(Onnx, IfTakesTheBranchThatTheShapesOrAnInputChoose) {
  const onnx::Model model = onnx_model(R"(
    g (float[n] x, bool flag) => (float[n] y) <int64 two = {2}> {
      size = Size(x)
      is_long = Greater(size, two)
      y = If(is_long) <
        then_branch = long () => (float[n] a) {
          a = If(flag) <then_branch = t () => (float[n] c) { c = Neg(x) },
                        else_branch = e () => (float[n] d) { d = Identity(x) }>
        },
        else_branch = short () => (float[n] b) { b = Add(x, x) }>
    })");
  EXPECT_TRUE(holds(model({ones({2}), array(true)})[0], {2, 2}));
  EXPECT_TRUE(holds(model({ones({3}), array(true)})[0], {-1, -1, -1}));
  EXPECT_TRUE(holds(model({ones({3}), array(false)})[0], {1, 1, 1}));
  EXPECT_TRUE(holds(model({ones({2}), array(false)})[0], {2, 2}));
}

TEST(Onnx, ALoopMayAskTheDataAtEveryStep) {
  const onnx::Model model = onnx_model(R"(
    g (float limit) => (float y) <float zero = {0}, float one = {1}, bool go = {1}> {
      y = Loop(, go, zero) <body = b (int64 i, bool was, float a) => (bool on, float c) {
        c = Add(a, one)
        on = Less(c, limit)
      }>
    })");
  for (const float limit : {3.0F, 3000.0F, 5.0F})
    EXPECT_TRUE(holds(model({array(limit)})[0], {limit}));
}

TEST(Onnx, AWeightGivesWayToItsPackAndComesBackWhenItIsRead) {
  const NDArray w = noise(1, {512, 512}), x = noise(2, {64, 512});
  const std::size_t before = stats().live_bytes;
  const onnx::Model model = onnx_model(R"(
    g (float[n, 512] x) => (float[n, 512] y) { y = Gemm<transB = 1>(x, w) })",
                                       21, {{"w", w}});
  const NDArray expected = matmul(x.to(Device::reference()), transpose(w.to(Device::reference())));
  for (int call = 0; call < 2; ++call) model({x});
  EXPECT_LT(stats().live_bytes - before, 5U << 18);
  EXPECT_TRUE(matches(model({x})[0], expected, kRounding));
  EXPECT_TRUE(matches(model({x(Slice{.stop = 1})})[0], expected(Slice{.stop = 1}), kRounding));
  EXPECT_TRUE(matches(model.graph({x}).tensors().begin()->second, w));
}

TEST(Onnx, BlocksAreCompiledWhileAModelLoadsIfItWillUseThem) {
  const SettingsGuard settings(Device::cpu());
  const auto compiles = [](const std::string& op, int threads) {
    const NDArray w = evaluated(noise(1, {40, 40}));
    set_thread_count(threads);
    clear_caches();
    const double before = stats().compile_seconds;
    std::ignore = onnx_model("g (float[40,40] x) => (float[40,40] y) { y = " + op + "(x, w) }", 21,
                             {{"w", w}});
    return stats().compile_seconds > before;
  };
  EXPECT_TRUE(compiles("MatMul", 2));
  EXPECT_FALSE(compiles("MatMul", 1));
  EXPECT_FALSE(compiles("Add", 2));
}

TEST(Onnx, OutlivesTheScopeThatLoadedOrFirstCalledIt) {
  std::optional<onnx::Model> model;
  const NDArray w = noise(1, {100});
  ResourceScope::use([&] {
    model = onnx_model(R"(
      g (float[n, 100] x) => (float[n, 100] y, float[100] z) { y = Add(x, w)  z = Identity(w) })",
                       21, {{"w", w}});
    (*model)({ones({1, 100})});
  });
  const std::vector<NDArray> outputs = (*model)({zeros({2, 100})});
  EXPECT_TRUE(matches(outputs[0](1), w));
  EXPECT_TRUE(matches(outputs[1], w));
}

TEST(Onnx, ThreadsShareAModel) {
  const onnx::Model model = onnx_model(kReshape);
  std::vector<std::jthread> threads;
  for (const std::int64_t rows : {1, 2, 3, 6}) {
    threads.emplace_back([&model, rows] {
      const Shape shape{rows, 6 / rows};
      for (int i = 0; i < 20; ++i)
        EXPECT_TRUE(matches(model({ones({6}), array(shape)})[0], -ones(shape)));
    });
  }
}

TEST(Onnx, EachConvolutionOfResNet50IsOneLaunch) {
  const onnx::Model model = onnx::load(LAZULI_ONNX_CASES "/light/light_resnet50.onnx");
  const Graph graph = model.graph({placeholder("x", {1, 3, 224, 224})}).after("all");
  std::string kernels;
  for (std::size_t i = 0; i < graph.size(); ++i) {
    const GraphNode node = graph.node(i);
    if (node.kernel) kernels += node.op == "conv" ? 'c' : '-';
  }
  // Only the pooling stands between the first two.
  EXPECT_EQ(count(kernels, "c"), 53);
  EXPECT_TRUE(has(kernels, std::string(52, 'c')));
  EXPECT_EQ(count(graph.text(), "| relu"), 49);
}

}  // namespace
}  // namespace lazuli::testing
