// Weights that a file also lists as inputs, and that a call may therefore replace.
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-4, true};

// The product of `w` and `scale` is folded when the model is loaded.
constexpr const char* kScaled = R"(
  g (float[n, k] x, float[k, k] w, float scale) => (float[n, k] y) <float scale = {2}> {
    one = Constant<value_float = 1.0>()
    factor = Add(scale, one)
    scaled = Mul(w, factor)
    y = MatMul(x, scaled)
  })";

class OnnxOptionalInput : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxOptionalInput);

TEST_P(OnnxOptionalInput, ReplacesAWeightForOneCall) {
  const NDArray x = noise(1, {3, 4}), w = noise(2, {4, 4}), other = noise(3, {4, 4});
  const onnx::Model model = onnx_model(kScaled, 21, {{"w", w}});
  ASSERT_EQ(model.inputs().size(), 1U);
  ASSERT_EQ(model.optional_inputs().size(), 2U);
  EXPECT_EQ(model.optional_inputs()[0].name, "w");
  const auto with = [&](std::map<std::string, NDArray> inputs) {
    inputs.emplace("x", x);
    return model.run(inputs).at("y");
  };
  EXPECT_TRUE(matches(with({{"w", other}}), 3 * matmul(x, other), kRounding));
  EXPECT_TRUE(matches(with({{"scale", array(4.0F)}}), 5 * matmul(x, w), kRounding));
  EXPECT_TRUE(matches(with({{"scale", array(0.0F)}, {"w", other}}), matmul(x, other), kRounding));
  EXPECT_TRUE(matches(with({}), 3 * matmul(x, w), kRounding));
  const auto total = [&](const NDArray& v) { return sum(with({{"scale", v}})); };
  EXPECT_TRUE(matches(compile(grad(total))(array(1.0F)), sum(matmul(x, w)), kRounding));
  EXPECT_TRUE(
      fails_with([&] { with({{"w", ones({4})}}); }, {"\"w\" must be float32 of shape (k,k)"}));
  EXPECT_TRUE(fails_with([&] { with({{"factor", array(1.0F)}}); }, {"no input \"factor\""}));
}

TEST(OnnxOptionalInputs, MayDecideAShapeBeAnOutputOrBeUnused) {
  const onnx::Model model = onnx_model(R"(
    g (int64[?] shape, float idle) => (float[?, ?] y, int64[?] shape)
        <int64[2] shape = {1, 2}, float idle = {0}> {
      zero = ConstantOfShape(shape)
      y = RandomUniformLike(zero)
    })");
  EXPECT_EQ(model()[0].shape(), (Shape{1, 2}));
  const auto outputs = model.run({{"shape", array(Shape{3, 1, 2})}, {"idle", array(1.0F)}});
  EXPECT_EQ(outputs.at("y").shape(), (Shape{3, 1, 2}));
  EXPECT_TRUE(holds(outputs.at("shape"), {3, 1, 2}));
}

TEST(OnnxOptionalInputs, CostNoKernelAndNoCopyUntilOneIsReplaced) {
  const NDArray x = noise(1, {3, 256}), w = noise(2, {256, 256});
  const std::size_t before = stats().live_bytes;
  const onnx::Model model = onnx_model(kScaled, 21, {{"w", w}});
  EXPECT_LT(stats().live_bytes - before, 5U << 16);
  EXPECT_EQ(explain(model.graph({x})).kernels.size(), 1U);
  EXPECT_TRUE(matches(model.run({{"x", x}, {"w", -w}}).at("y"), -3 * matmul(x, w), kRounding));
}

TEST(OnnxOptionalInputs, ALargeWeightThatWasFoldedAwayIsReadAgain) {
  const TemporaryFolder folder;
  const NDArray x = noise(1, {3, 64}), w = noise(2, {64, 64});
  const auto path = folder.write("m.onnx", onnx_bytes(kScaled, 21, {{"w", w}}));
  const onnx::Model model = onnx::load(path), late = onnx::load(path);
  const std::map<std::string, NDArray> inputs{{"x", x}, {"scale", array(0.0F)}};
  EXPECT_TRUE(matches(model.run(inputs).at("y"), matmul(x, w), kRounding));
  std::filesystem::remove(path);
  EXPECT_TRUE(matches(model.run(inputs).at("y"), matmul(x, w), kRounding));
  EXPECT_TRUE(fails_with([&] { (void)late.run(inputs); }, {"m.onnx", "changed or gone"}));
}

}  // namespace
}  // namespace lazuli::testing
