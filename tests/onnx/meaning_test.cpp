// What the standard says of operators and functions, and its own cases leave out.
#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-4, true};

TEST(Onnx, LocalFunctionsAreInlined) {
  const onnx::Model model = onnx_model(R"(
    g (float[2] x) => (float[2] y) { y = local.Twice<slope = 0.5>(x) }
    <domain: "local", opset_import: ["": 21]>
    Twice<slope>(a) => (c) { b = LeakyRelu<alpha: float = @slope>(a)  c = HardSwish(b) })");
  EXPECT_TRUE(holds(model({array({-3.0F, 4.0F})})[0], {-0.375, 4}, kRounding));
}

TEST(Onnx, ALocalFunctionSuppliesItsDefaults) {
  const onnx::Model model = onnx_model(R"(
    g (float[1] x) => (float[1] y) { y = local.Leak(x) }
    <domain: "local", opset_import: ["": 21]>
    Leak<slope: float = 0.5>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) })");
  EXPECT_TRUE(holds(model({array({-3.0F})})[0], {-1.5}));
}

TEST(Onnx, HalfPrecisionDoesNotOverflowInsideAnOperator) {
  const onnx::Model model = onnx_model(R"(
    g (float16[1, 1] x) => (float16[1, 1] y, z) { y = Gemm<alpha = 0.125>(x, x)  z = Mean(y, y, y) })");
  for (const NDArray& output : model({full({1, 1}, 512, DType::Float16)}))
    EXPECT_TRUE(holds(output, {32768}));
}

TEST(Onnx, OlderOpsetsKeepTheirMeaning) {
  const std::string softmax =
      "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax<axis = 1>(x) }";
  EXPECT_TRUE(holds(onnx_model(softmax, 11)({ones({1, 2, 2})})[0], Doubles(4, 0.25)));
  EXPECT_TRUE(holds(onnx_model(softmax, 13)({ones({1, 2, 2})})[0], Doubles(4, 0.5)));
  const std::string prelu =
      "g (float[1, 2, 2] x) => (float[1, 2, 2] y) <float[2] s = {2, 3}> { y = PRelu(x, s) }";
  EXPECT_TRUE(holds(onnx_model(prelu, 6)({-ones({1, 2, 2})})[0], {-2, -2, -3, -3}));
  EXPECT_TRUE(holds(onnx_model(prelu, 7)({-ones({1, 2, 2})})[0], {-2, -3, -2, -3}));
}

TEST(Onnx, AnAttributeThatNoCallerGivesTakesTheInnerDefault) {
  const onnx::Model model = onnx_model(R"(
    g (float[1] x) => (float[1] y, z) { y = local.Top(x)  z = local.Top<q = 0.125>(x) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Top<q>(a) => (b) { b = local.Both<p: float = @q>(a) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Both<p>(a) => (c) { b = local.Half<s: float = @p>(a)  c = local.Quarter<s: float = @p>(b) }
    <domain: "local", opset_import: ["": 21]>
    Half<s: float = 0.5>(a) => (b) { t = Identity(a)  b = LeakyRelu<alpha: float = @s>(t) }
    <domain: "local", opset_import: ["": 21]>
    Quarter<s: float = 0.25>(a) => (b) { t = Identity(a)  b = LeakyRelu<alpha: float = @s>(t) })");
  EXPECT_TRUE(holds(concatenate(model({array({-64.0F})})), {-8, -1}));
}

TEST(Onnx, ADefaultSubgraphMayCallAFunction) {
  const onnx::Model model = onnx_model(R"(
    g (float[1] x) => (float[1] y) { y = local.Choose(x) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Choose<way: graph = w () => (float[1] t) { one = Constant<value_floats = [1.0]>()  t = local.Minus(one) }>(a) => (b) {
      yes = Constant<value = bool {1}>()
      c = If(yes) <then_branch: graph = @way, else_branch = e () => (float[1] u) { u = Abs(a) }>
      b = Mul(a, c)
    }
    <domain: "local", opset_import: ["": 21]>
    Minus(a) => (b) { b = Neg(a) })");
  EXPECT_TRUE(holds(model({array({3.0F})})[0], {-3}));
}

TEST(Onnx, AnOldOperandIsBroadcastFromItsAxis) {
  const onnx::Model model = onnx_model(R"(
    g (float[n,3,2,2] x, float[3] b) => (float[n,3,2,2] s, float[n,3,2,2] p, bool[n,3,2,2] l) {
      s = Sub<broadcast = 1, axis = 1>(x, b)
      p = Pow<broadcast = 1, axis = 1>(x, b)
      l = Less<broadcast = 1, axis = 1>(x, b)
    })",
                                       6);
  const NDArray b = array({0.0F, 1.0F, 2.0F}), per_channel = reshape(b, {3, 1, 1});
  for (const int batch : {1, 2, 3}) {
    const NDArray x = noise(1, {batch, 3, 2, 2});
    const std::vector<NDArray> outputs = model({x, b});
    EXPECT_TRUE(matches(outputs[0], x - per_channel));
    EXPECT_TRUE(matches(outputs[1], power(x, per_channel), kRounding));
    EXPECT_TRUE(matches(outputs[2], x < per_channel));
  }
}

TEST(Onnx, AnOldGemmTakesAnyBatch) {
  const onnx::Model model = onnx_model(
      "g (float[n,2] x, float[2,2] w, float[2] b) => (float[n,2] y) { y = Gemm<broadcast = 1>(x, "
      "w, b) }",
      6);
  EXPECT_TRUE(holds(model({ones({2, 2}), ones({2, 2}), array({1.0F, 2.0F})})[0], {3, 4, 3, 4}));
}

TEST(Onnx, ASampleFarOutsideCountsOnce) {
  const NDArray grid = array({1e5F, 0.0F, -1e9F, 0.0F}, {1, 1, 2, 2});
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const auto& [padding, expected] :
         {std::pair("zeros", 0.0), {"border", 1}, {"reflection", 1}}) {
      const onnx::Model model =
          onnx_model(cat("g (float[1,1,4,640] x, float[1,1,2,2] at) => (float[1,1,1,2] y) { y = "
                         "GridSample<mode = \"",
                         mode, "\", padding_mode = \"", padding, "\">(x, at) }"));
      EXPECT_TRUE(holds(model({ones({1, 1, 4, 640}), grid})[0], Doubles(2, expected), kRounding))
          << mode << ' ' << padding;
    }
  }
}

TEST(Onnx, AnAffineGridMayHaveOneImageAndOneColumn) {
  const onnx::Model model = onnx_model(R"(
    g (float[1,2,3] t) => (float[1,2,1,2] y, z) <int64[4] size = {1, 1, 2, 1}> {
      y = AffineGrid(t, size)
      z = AffineGrid<align_corners = 1>(t, size)
    })");
  const std::vector<NDArray> grids =
      model({array({1.0F, 2.0F, 3.0F, 4.0F, 8.0F, 0.0F}, {1, 2, 3})});
  EXPECT_TRUE(holds(grids[0], {2, -4, 4, 4}));
  EXPECT_TRUE(holds(grids[1], {0, -12, 4, 4}));
}

TEST(Onnx, ShrinkComparesIntegersWithItsRealNumbers) {
  const onnx::Model model =
      onnx_model("g (uint8[3] x) => (uint8[3] y) { y = Shrink<lambd = 2.0, bias = 1.5>(x) }");
  EXPECT_TRUE(holds(model({array<std::uint8_t>({0, 1, 5})})[0], {0, 0, 3}));
}

TEST(Onnx, ALargeMeanDoesNotHideTheVariance) {
  const onnx::Model model = onnx_model(R"(
    g (float[2,1,1,1] x) => (float[2,1,1,1] y, z) {
      y = MeanVarianceNormalization(x)
      z = MeanVarianceNormalization<axes: ints = []>(x)
    })");
  for (const NDArray& output : model({array({9999.875F, 10000.125F}, {2, 1, 1, 1})}))
    EXPECT_TRUE(holds(output, {-1, 1}, kRounding));
}

TEST(Onnx, GroupNormalizationOfOpset18ScalesWholeGroups) {
  const onnx::Model model = onnx_model(R"(
    g (float[1,4,1] x) => (float[1,4,1] y) <float[2] s = {2, 3}, float[2] b = {0, 1}> {
      y = GroupNormalization<num_groups = 2>(x, s, b)
    })",
                                       18);
  EXPECT_TRUE(
      holds(model({array({0.0F, 8.0F, 9.0F, 1.0F}, {1, 4, 1})})[0], {-2, 2, 4, -2}, kRounding));
}

TEST(Onnx, NoStepsGiveEmptyResults) {
  const onnx::Model loop = onnx_model(R"(
    g (int64 n, float[2,3] x) => (float[2,3] y, float[?,2,3] all) {
      y, all = Loop(n, , x) <body = b (int64 i, bool was, float[2,3] a) => (bool on, float[2,3] c, float[2,3] d) {
        on = Identity(was)
        c = Neg(a)
        d = Abs(a)
      }>
    })");
  const std::vector<NDArray> outputs = loop({array(std::int64_t{0}), ones({2, 3})});
  EXPECT_TRUE(matches(outputs[0], ones({2, 3})));
  EXPECT_EQ(outputs[1].shape(), (Shape{0, 2, 3}));

  const onnx::Model layer = onnx_model(
      "g (float[n,2,1] x, float[1,1,1] w) => (float[n,1,2,1] y) { y = RNN<hidden_size = 1>(x, w, "
      "w) }");
  EXPECT_EQ(layer({ones({0, 2, 1}), ones({1, 1, 1})})[0].shape(), (Shape{0, 1, 2, 1}));

  const onnx::Model hardmax = onnx_model("g (float[2,n] x) => (float[2,n] y) { y = Hardmax(x) }");
  EXPECT_EQ(hardmax({ones({2, 0})})[0].shape(), (Shape{2, 0}));
}

TEST(Onnx, ALoopWithOnlyACountStopsWhenItsBodySaysSo) {
  const onnx::Model model = onnx_model(R"(
    g (float x) => (float y) <int64 n = {5}, float limit = {3}> {
      y = Loop(n, , x) <body = b (int64 i, bool was, float a) => (bool on, float c) {
        c = Add(a, a)
        on = Less(c, limit)
      }>
    })");
  EXPECT_TRUE(holds(model({array(1.0F)})[0], {4}));
  EXPECT_TRUE(holds(model({array(-1.0F)})[0], {-32}));
}

TEST(Onnx, UnpoolingPutsEachMaximumBackWhereItWas) {
  const onnx::Model model = onnx_model(R"(
    g (float[1,1,3,3] x) => (float[1,1,3,3] y) {
      p, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
      s = Shape(x)
      y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, i, s)
    })");
  EXPECT_TRUE(holds(model({reshape(arange(9, DType::Float32), {1, 1, 3, 3})})[0],
                    {0, 0, 0, 0, 4, 0, 0, 0, 0}));
}

TEST(Onnx, AnEmptyListOfAxesSqueezesAll) {
  const onnx::Model model =
      onnx_model("g (float[1,3,1] x) => (float[3] y) { y = Squeeze<axes: ints = []>(x) }", 11);
  EXPECT_EQ(model({ones({1, 3, 1})})[0].shape(), Shape{3});
}

TEST(Onnx, TheStandardDomainHasTwoNames) {
  const onnx::Model model = onnx_model("g (float[1] x) => (float[1] y) { y = ai.onnx.Neg(x) }");
  EXPECT_TRUE(holds(model({ones({1})})[0], {-1}));
}

TEST(OnnxDeterminant, ExchangesRowsAndMayBeZero) {
  const NDArray x = array<float>(
      {0, 2, 0, 0, 0, 3, 4, 0, 0, 0, 1, 2, 1, 0, 3, 0, 0, 5, 0, 1, 2, 0, 3, 4, 0, 5, 6}, {3, 3, 3});
  const onnx::Model model = onnx_model("g (float[n, ?, ?] x) => (float[n] y) { y = Det(x) }");
  EXPECT_TRUE(holds(model({x})[0], {24, -5, 0}, {1e-6, 0, true}));
  EXPECT_TRUE(fails_with([&] { model({ones({1, 2, 3})}); }, {"square matrices"}));
}

}  // namespace
}  // namespace lazuli::testing
