// The activations of recurrent layers. Each layer here has one unit, and weights of 1.
#include <cmath>

#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-5, 1e-5, true};

class OnnxRecurrent : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxRecurrent);

// The hidden state after one step from zeros, for each direction and each input.
NDArray step(const std::string& layer, const std::string& attributes, const Doubles& inputs,
             int directions = 1) {
  const int gates = layer == "LSTM" ? 4 : layer == "GRU" ? 3 : 1;
  return onnx_model(
      cat("g (float[] x) => (y) { y = ", layer, "<hidden_size = 1, direction = \"",
          directions == 2 ? "bidirectional" : "forward", "\", ", attributes, ">(x, w, w) }"),
      21,
      {{"w", ones({directions, gates, 1})}})({reshape(of(DType::Float32, inputs), {1, -1, 1})})[0];
}

TEST_P(OnnxRecurrent, TakesEveryActivationOfTheStandard) {
  const std::string given = ", activation_alpha = [0.25], activation_beta = [0.5]";
  const std::tuple<std::string, std::string, Doubles> cases[] = {
      {"Affine", given, {0, 0.625}},
      {"Elu", given, {0.25 * std::expm1(-2), 0.5}},
      {"Elu", "", {std::expm1(-2), 0.5}},
      {"HardSigmoid", given, {0, 0.625}},
      {"HardSigmoid", "", {0.1, 0.6}},
      {"LeakyRelu", given, {-0.5, 0.5}},
      {"leakyrelu", "", {-0.02, 0.5}},
      {"ScaledTanh", given, {0.25 * std::tanh(-1), 0.25 * std::tanh(0.25)}},
      {"Softplus", "", {std::log1p(std::exp(-2)), std::log1p(std::exp(0.5))}},
      {"Softsign", "", {-2.0 / 3, 1.0 / 3}},
      {"ThresholdedRelu", given, {0, 0.5}},
      {"ThresholdedRelu", "", {0, 0}},
  };
  for (const auto& [name, numbers, expected] : cases) {
    EXPECT_TRUE(holds(step("RNN", cat("activations = [\"", name, "\"]", numbers), {-2, 0.5}),
                      expected, kRounding))
        << name << numbers;
  }
  EXPECT_TRUE(fails_with([] { step("RNN", R"(activations = ["ScaledTanh"])", {1}); },
                         {"ScaledTanh needs a number in activation_alpha"}));
}

TEST_P(OnnxRecurrent, OnlyTheActivationsThatTakeANumberUseOneUp) {
  // An LSTM gives f(x) * h(f(x) * g(x)).
  EXPECT_TRUE(
      holds(step("LSTM",
                 R"(activations = ["Relu", "LeakyRelu", "Affine", "HardSigmoid", "Relu", "Affine"],
                            activation_alpha = [0.5, 3.0, 0.125, 5.0], activation_beta = [1.0, 0.25, 2.0])",
                 {2}, 2),
            {2 * (3 * 4 + 1), 0.5 * (5 * 1 + 2)}, kRounding));
  for (const char* alphas : {"0.5", "0.0, 0.5"}) {
    EXPECT_TRUE(
        holds(step("RNN",
                   cat(R"(activations = ["Relu", "LeakyRelu"], activation_alpha = [)", alphas, "]"),
                   {-2}, 2),
              {0, -1}, kRounding));
  }
}

TEST_P(OnnxRecurrent, TheClipComesBeforeTheActivation) {
  // A GRU gives (1 - f(x)) * g(x).
  EXPECT_TRUE(holds(step("GRU", R"(activations = ["HardSigmoid", "Affine"], clip = 1.0,
                                   activation_alpha = [0.25, 4.0], activation_beta = [0.5, 1.0])",
                         {-9, 9}),
                    {0.75 * -3, 0.25 * 5}, kRounding));
}

TEST(OnnxRecurrentSteps, ShareTheirPlanWhenTheDataDecidesTheirNumber) {
  const SettingsGuard settings(Device::cpu());
  const onnx::Model model =
      onnx_model(R"(
    g (float[60, 1, 3] x, float[5000] votes) => (float[?, 2, 1, 4] y, float[2, 1, 4] h)
        <int64[1] zero = {0}> {
      total = ReduceSum(votes)
      count = Cast<to = 7>(total)
      part = Slice(x, zero, count)
      y, h = LSTM<hidden_size = 4, direction = "bidirectional">(part, w, r)
    })",
                 21, {{"w", noise(1, {2, 16, 3})}, {"r", noise(2, {2, 16, 4})}});
  const NDArray x = noise(3, {60, 1, 3});
  std::uint64_t plans = 0;
  for (const int steps : {0, 1, 20, 21, 22, 35, 50}) {
    const std::vector inputs{x, evaluated((arange(5000) < steps).astype(DType::Float32))};
    const auto before = stats().plans_built;
    const std::vector<NDArray> outputs = model(inputs);
    plans = stats().plans_built - before;
    const std::vector<NDArray> unrolled = model.graph(inputs)({x});
    for (const int i : {0, 1}) EXPECT_TRUE(matches(outputs[i], unrolled[i], {1e-4, 1e-5, true}));
  }
  EXPECT_EQ(plans, 0U);
}

}  // namespace
}  // namespace lazuli::testing
