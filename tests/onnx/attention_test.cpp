// `Attention`, as the standard's errata have it. With keys of zero, a query takes the mean of the
// values that it sees.
#include <cmath>

#include "ir/message.hpp"
#include "tests/onnx/models.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-5, 1e-5, true};

class OnnxAttention : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(OnnxAttention);

// One head with one feature.
NDArray column(const Doubles& values, std::int64_t batch = 1) {
  return reshape(of(DType::Float32, values), {batch, 1, -1, 1});
}

// The result, and then the scores of the mode that the attributes choose. `more` names the inputs
// after the value, which are weights.
std::vector<NDArray> attend(const std::string& attributes, const std::vector<NDArray>& inputs,
                            const std::string& more = "",
                            const std::map<std::string, NDArray>& weights = {}, int opset = 24) {
  const char* type = inputs[0].dtype() == DType::Float16 ? "float16[]" : "float[]";
  return onnx_model(
      cat("g (", type, " q, ", type, " k, ", type, " v) => (y, s) { y, , , s = Attention<",
          attributes, ">(q, k, v", more, ") }"),
      opset, weights)(inputs);
}

TEST_P(OnnxAttention, AQueryThatSeesNoKeyGivesZeros) {
  const NDArray seen = array({false, false, false, true}, {2, 2});
  for (const DType dtype : {DType::Float32, DType::Float16}) {
    const NDArray x = column({1, 2}).astype(dtype);
    for (const NDArray& mask : {seen, where(seen, 0, -kInf).astype(dtype)}) {
      for (const int opset : {23, 24}) {
        const auto outputs =
            attend("qk_matmul_output_mode = 3", {x, x, x}, ", m", {{"m", mask}}, opset);
        EXPECT_TRUE(holds(outputs[0], {0, 2}, kRounding));
        EXPECT_TRUE(holds(outputs[1], {0, 0, 0, 1}, kRounding));
      }
    }
  }
}

TEST_P(OnnxAttention, PaddingOnTheLeftAndTheCausalMaskMayHideAllTogether) {
  const NDArray keys = column({0, 0, 0});
  EXPECT_TRUE(holds(attend("is_causal = 1", {keys, keys, column({1, 2, 4})}, ", m",
                           {{"m", array({false, true, true}, {1, 1, 1, 3})}})[0],
                    {0, 2, 3}, kRounding));
}

TEST_P(OnnxAttention, AHiddenKeyMayHoldAnythingButANanThatIsSeenStays) {
  const NDArray query = column({1, 1}), values = column({1, 2});
  const NDArray mask = of(DType::Float32, {0, -kInf, 0, 0});
  EXPECT_TRUE(holds(attend("scale = 1.0", {query, column({0, kNan}), values}, ", m",
                           {{"m", reshape(mask, {2, 2})}})[0],
                    {1, kNan}, kRounding));
}

TEST_P(OnnxAttention, TheCausalMaskEndsAtTheLastFilledKey) {
  const onnx::Model model = onnx_model(R"(
    g (float[] q, float[] k, float[] v, int64[] filled) => (y) {
      y = Attention<is_causal = 1>(q, k, v, , , , filled)
    })",
                                       24);
  const NDArray query = ones({3, 1, 2, 1}), keys = zeros({3, 1, 4, 1});
  const NDArray values = broadcast_to(column({2, 4, 6, 8}), keys.shape());
  EXPECT_TRUE(
      holds(model({query, keys, values, array(Shape{4, 3, 1})})[0], {4, 5, 3, 4, 0, 2}, kRounding));
  // The lengths are data, so a decoder's next step needs no new plan.
  const NDArray next = evaluated(array(Shape{0, 2, 3}));
  const auto plans = stats().plans_built;
  const NDArray result = model({query, keys, values, next})[0];
  EXPECT_EQ(stats().plans_built, plans);
  EXPECT_TRUE(holds(result, {0, 0, 2, 3, 3, 4}, kRounding));
}

TEST_P(OnnxAttention, TheCausalMaskStartsAfterThePast) {
  const NDArray two = column({0, 0});
  EXPECT_TRUE(holds(attend("is_causal = 1", {two, two, column({6, 8})}, ", , pk, pv",
                           {{"pk", two}, {"pv", column({2, 4})}})[0],
                    {4, 5}, kRounding));
  EXPECT_TRUE(holds(attend("is_causal = 1", {two, column({0, 0, 0}), column({2, 4, 6})})[0], {2, 3},
                    kRounding));
}

TEST_P(OnnxAttention, AShortMaskHidesTheKeysPastItsEnd) {
  const std::vector inputs{column({1}), column({0, 0, 0}), column({2, 4, 9})};
  for (const NDArray& mask : {ones({1, 2}, DType::Bool), zeros({1, 2}, DType::Float32)})
    EXPECT_TRUE(holds(attend("scale = 1.0", inputs, ", m", {{"m", mask}})[0], {3}, kRounding));
  const NDArray one = ones({1, 1}, DType::Bool);
  EXPECT_TRUE(holds(attend("scale = 1.0", inputs, ", m", {{"m", one}}, 23)[0], {5}, kRounding));
  EXPECT_TRUE(holds(attend("scale = 1.0", inputs, ", m", {{"m", one}}, 24)[0], {2}, kRounding));
}

TEST_P(OnnxAttention, TheScoresAreScaledThenCappedThenMasked) {
  const double capped = 2 * std::tanh(-1.5);
  const Doubles stages[] = {{-3, 0}, {capped, 0}, {capped + 1, -kInf}, {1, 0}};
  for (int mode = 0; mode < 4; ++mode) {
    const auto outputs = attend(cat("scale = -0.5, softcap = 2.0, qk_matmul_output_mode = ", mode),
                                {column({1}), column({6, 0}), column({3, 1000})}, ", m",
                                {{"m", of(DType::Float32, {1, -kInf})}});
    EXPECT_TRUE(holds(outputs[0], {3}, kRounding));
    EXPECT_TRUE(holds(outputs[1], stages[mode], kRounding)) << mode;
  }
}

TEST_P(OnnxAttention, NeighbouringHeadsShareAKey) {
  EXPECT_TRUE(holds(attend("q_num_heads = 4, kv_num_heads = 2",
                           {ones({1, 1, 4}), ones({1, 1, 2}), array({3.0F, 7.0F}, {1, 1, 2})})[0],
                    {3, 3, 7, 7}, kRounding));
  EXPECT_TRUE(fails_with(
      [] { attend("scale = 1.0", {ones({1, 3, 1, 1}), ones({1, 2, 1, 1}), ones({1, 2, 1, 1})}); },
      {"Attention", "(1,3,1,1)", "do not fit"}));
}

}  // namespace
}  // namespace lazuli::testing
