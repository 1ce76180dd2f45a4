// Loop, Scan, If and the recurrent layers become control ops wherever their shapes are fixed.
#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

class OnnxLoops : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxLoops);

constexpr const char* kCounted = R"(g (int64 n, float[2] x) => (y, all) {
    y, all = Loop(n, , x) <body = b (int64 i, bool was, float[2] a) => (bool on, float[2] c, float[2] d) {
      on = Identity(was)  one = Constant<value = float {1}>()  c = Add(a, one)  d = Neg(a) }> })";

constexpr const char* kUntilLarge = R"(g (float limit) => (y) {
    go = Constant<value = bool {1}>()  zero = Constant<value = float {0}>()
    y = Loop(, go, zero) <body = b (int64 i, bool was, float a) => (bool on, float c) {
      one = Constant<value = float {1}>()  c = Add(a, one)  on = Less(c, limit) }> })";

TEST(Onnx, ALoopOfFixedShapesTakesAnyNumberOfSteps) {
  const SettingsGuard settings(Device::cpu());
  const std::vector<NDArray> results =
      onnx_model(kCounted)({array(std::int64_t{50000}), of(DType::Float32, {0, 7})});
  EXPECT_TRUE(holds(results[0], {50000, 50007}));
  EXPECT_TRUE(holds(results[1](-1), {-49999, -50006}));
  EXPECT_TRUE(holds(onnx_model(kUntilLarge)({array(30000.0F)})[0], {30000}));
}

TEST_P(OnnxLoops, GraphOfALoopDoesNotDependOnItsData) {
  const Graph graph = onnx_model(kUntilLarge).graph({array(3.0F)});
  EXPECT_TRUE(has(graph.text(), "while"));
  EXPECT_TRUE(holds(graph({array(11.0F)})[0], {11}));
}

TEST_P(OnnxLoops, GrowingStateIsUnrolled) {
  const onnx::Model model = onnx_model(R"(g (float[1] x) => (y) { n = Constant<value = int64 {3}>()
      y = Loop(n, , x) <body = b (int64 i, bool was, float[] a) => (bool on, float[] c) {
        on = Identity(was)  c = Concat<axis = 0>(a, x) }> })");
  EXPECT_TRUE(holds(model({of(DType::Float32, {5})})[0], {5, 5, 5, 5}));
}

TEST_P(OnnxLoops, IfIsABranchUnlessItsShapesDiffer) {
  const auto model = [](const char* otherwise) {
    return onnx_model(
        cat("g (bool p, float[2] x) => (y) { y = If(p) <then_branch = t () => (a) { a = Neg(x) }, "
            "else_branch = e () => (b) { b = ",
            otherwise, " }> }"));
  };
  const NDArray x = of(DType::Float32, {1, -2});
  const Graph graph = model("Abs(x)").graph({array(true), x});
  EXPECT_TRUE(has(graph.text(), "cond"));
  EXPECT_TRUE(holds(graph({array(false), x})[0], {1, 2}));
  EXPECT_TRUE(holds(model("Concat<axis = 0>(x, x)")({array(false), x})[0], {1, -2, 1, -2}));
}

TEST_P(OnnxLoops, ScanGoesBackwardsAlongAnyAxis) {
  const onnx::Model model = onnx_model(R"(g (float[2] first, float[2,N] x) => (y, all) {
      y, all = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
          scan_output_axes = [1], scan_output_directions = [1],
          body = b (float[2] a, float[2] row) => (float[2] c, float[2] d) { c = Add(a, row)  d = Identity(c) }> })");
  const std::vector<NDArray> inputs{of(DType::Float32, {0, 10}),
                                    reshape(of(DType::Float32, {1, 2, 3, 4, 5, 6}), {2, 3})};
  EXPECT_TRUE(has(model.graph(inputs).text(), "scan"));
  EXPECT_TRUE(holds(model(inputs)[1], {6, 5, 3, 25, 21, 16}));
}

TEST(Onnx, TheDirectionsOfALayerAreTwoLoopsOfAnyLength) {
  const SettingsGuard settings(Device::cpu(), 2);
  for (const auto& [layer, gates] :
       {std::pair("LSTM<", 4), {"GRU<", 3}, {"GRU<linear_before_reset = 1, ", 3}}) {
    const onnx::Model model =
        onnx_model(cat("g (float[N,2,20] x) => (y) { y = ", layer,
                       "hidden_size = 80, direction = \"bidirectional\">(x, w, r, b) }"),
                   21,
                   {{"w", noise(1, {2, gates * 80, 20}) / 4},
                    {"r", noise(2, {2, gates * 80, 80}) / 8},
                    {"b", noise(3, {2, gates * 160})}});
    const auto run = [&](const std::vector<NDArray>& x) { return model(x)[0]; };
    EXPECT_TRUE(agrees_with_reference(run, {noise(4, {9, 2, 20})}, {1e-5, 1e-5})) << layer;
    const Report report = explain(model.graph({zeros({20000, 2, 20})}));
    EXPECT_EQ(std::ranges::count(report.kernels, "scan", &KernelReport::name), 2);
    EXPECT_TRUE(has(report.text(), "beside the next kernel")) << layer;
  }
}

}  // namespace
}  // namespace lazuli::testing
