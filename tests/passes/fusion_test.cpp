// What becomes one kernel, what does not, and the reason that the plan gives.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Fusion : public ::testing::Test {
 protected:
  const NDArray x = noise(1, {48, 96});
  const NDArray y = noise(2, {48, 96});
  const NDArray row = noise(3, {96});
};

TEST_F(Fusion, ViewsAndCastsJoinAChain) {
  const NDArray turned = transpose(reshape(exp(x), {48, 8, 12}), {2, 0, 1});
  EXPECT_EQ(launches({(turned(Slice{.step = -2}) > 1).astype(DType::Int8) * 3}), 1);
}

TEST_F(Fusion, SoftmaxAndTheNormsAreOneKernelOnAnyAxis) {
  for (const int axis : {0, 1}) {
    EXPECT_EQ(launches({softmax(x, axis)}), 1);
    EXPECT_EQ(launches({log_softmax(x * 2, axis)}), 1);
    EXPECT_EQ(launches({layer_norm(x + y, row, row, 1e-5, axis)}), 1);
    EXPECT_EQ(launches({rms_norm(x.astype(DType::Float16), row, 1e-5, axis)}), 1);
    EXPECT_EQ(launches({var(x, axis)}), 1);
    EXPECT_EQ(launches({argmax(x + y, axis)}), 1);
  }
  EXPECT_EQ(launches({(x - mean(x)) / stddev(x)}), 1);
}

TEST_F(Fusion, AGroupNormIsOneKernelAcrossItsReshapes) {
  const NDArray groups = reshape(x, {48, 4, 24});
  EXPECT_EQ(launches({reshape(layer_norm(groups), {48, 96}) * row}), 1);
}

TEST_F(Fusion, AGatherJoinsItsIndicesAndItsConsumers) {
  EXPECT_EQ(launches({layer_norm(take(x, arange(20) * 2, 0) + row)}), 1);
}

TEST_F(Fusion, SiblingReductionsShareAKernel) {
  EXPECT_EQ(launches({sum(x, 1), max(x, 1), mean(x * x, 1)}), 1);
  const NDArray centre = mean(x, 1, keepdims);
  EXPECT_EQ(launches({centre, x - centre}), 1);
}

TEST_F(Fusion, SiblingsKeepWhatTheyShareInRegisters) {
  const auto outputs = [&] {
    const NDArray shared = erf(exp(x) + log(abs(y)));
    return std::vector{shared + x, shared * y};
  };
  EXPECT_TRUE(has(plan_text(outputs()), "1 kernel, 36 KiB"));
  EXPECT_EQ(launches({x + 1, y * 2}), 1);
}

TEST_F(Fusion, ATinyAxisIsUnrolled) {
  const NDArray points = noise(1, {100, 3});
  const NDArray d = points(Slice{}, newaxis) - points;
  EXPECT_EQ(launches({min(sqrt(sum(d * d, -1)), 1)}), 1);
}

TEST_F(Fusion, EachBoundaryHasItsReason) {
  EXPECT_TRUE(has(plan_text(x + exp(sin(row))), "each element several times"));
  EXPECT_TRUE(has(plan_text(x - sum(x, 0) - sum(x, 1, keepdims)), "not read once for each row"));
  EXPECT_TRUE(
      has(plan_text(reshape(transpose(x), {-1})(Slice{1, 100})), "strides cannot describe"));
  EXPECT_TRUE(has(plan_text(take(exp(x), arange(3), 0)), "depend on data"));
  EXPECT_TRUE(has(plan_text(matmul(softmax(x), row)), "reads its operands from buffers"));
  EXPECT_TRUE(has(plan_text(concatenate({x, y}) * 2), "each of its pieces"));

  NDArray chain = x;
  for (int i = 0; i < 300; ++i) chain = chain + 1;
  EXPECT_TRUE(has(plan_text(chain), "reached its limit"));
  const OneDnnGuard settings;
  EXPECT_TRUE(has(plan_text(exp(transpose(matmul(x, transpose(y))))), "stored for the transpose"));
  EXPECT_TRUE(has(plan_text(cos(matmul(x, transpose(y)))), "the next op cannot be fused"));
}

TEST_F(Fusion, ThePlanNamesTheUsersLines) {
  const NDArray result = softmax(x);
  const std::string line = "fusion_test.cpp:" + std::to_string(__LINE__ - 1);
  EXPECT_TRUE(has(plan_text(result), "= exp %2 : float32[48,96]  # " + line));
  EXPECT_FALSE(result.is_evaluated());
}

TEST_F(Fusion, ARepeatedStencilDoesNotBlowUp) {
  NDArray u = x;
  for (int i = 0; i < 20; ++i) u = u(Slice{.start = 2}) + u(Slice{1, -1}) + u(Slice{.stop = -2});
  EXPECT_LE(launches({u}), 20);
}

TEST_F(Fusion, CanBeSwitchedOff) {
  const SettingsGuard settings;
  set_fusion_enabled(false);
  EXPECT_EQ(launches({exp(transpose(x) * 2) + 1}), 3);
  EXPECT_EQ(launches({relu(matmul(x, transpose(y)))}), 2);
}

TEST_F(Fusion, AReshapeOfABufferRunsNothing) {
  const auto before = stats().live_bytes;
  const NDArray flat = reshape(x, {-1});
  EXPECT_EQ(launches({flat}), 0);
  EXPECT_EQ(stats().live_bytes, before);
}

TEST_F(Fusion, AStencilOnACostlyValueStoresOnlyThat) {
  const NDArray x = exp(noise(1, {40, 40}));
  const Slice all, before{.stop = -2}, after{.start = 2};
  const NDArray across = x(all, after) - x(all, before), down = x(after) - x(before);
  EXPECT_EQ(launches({across(before) + across(after) + down(all, before) + down(all, after)}), 2);
}

TEST_F(Fusion, WorkOnConcatenationsReadsTheirPiecesInPlace) {
  const std::vector inputs{noise(1, {257, 260}), noise(2, {260})};
  const Function stencil = [](const auto& v) {
    return roll(v[0], 1, 0) + roll(v[0], -3, 0) + roll(v[0], 1, 1) * v[1] + roll(v[0], -1, 1) -
           4 * v[0];
  };
  const Function rotary = [](const auto& v) {
    const std::vector<NDArray> halves = split(v[0], 2, 1);
    return (v[0] * v[1] + concatenate({-halves[1], v[0](Slice{}, Slice{0, 0}), halves[0]}, 1)) > 0;
  };
  for (const auto& [function, arrays] : {std::pair(stencil, 2.1), {rotary, 0.3}}) {
    EXPECT_TRUE(agrees_with_reference(function, inputs));
    EXPECT_LT(explain(Graph::of({function(inputs)})).peak_bytes, arrays * 257 * 260 * 4);
  }
}

TEST_F(Fusion, AStencilOfRollsLeavesShortRowsWhole) {
  const Function periodic = [](const auto& v) {
    return roll(v[0], 1, -2) + roll(v[0], -1, -2) + roll(v[0], 2, -1) * roll(v[0], -1, -1);
  };
  const Function clamped = [](const auto& v) {
    const NDArray first = v[0](ellipsis, Slice{0, 1}), rest = v[0](ellipsis, Slice{.stop = -1});
    return v[0] - concatenate({first, rest}, -1);
  };
  const auto selects = [](const Function& function, const NDArray& input) {
    EXPECT_TRUE(agrees_with_reference(function, {input}));
    const Graph graph = Graph::of({function({input})});
    EXPECT_LE(explain(graph).peak_bytes, input.size() * itemsize(input.dtype()));
    return has(graph.after("concats").text(), "= where");
  };
  for (const Function& function : {periodic, clamped}) {
    EXPECT_TRUE(selects(function, noise(1, {1100, 16}, DType::Float64)));
    EXPECT_TRUE(selects(function, noise(2, {3001, 7})));
    EXPECT_TRUE(selects(function, noise(3, {30, 31, 33})));
    EXPECT_FALSE(selects(function, noise(4, {20, 1000})));
    const NDArray points = noise(5, {40000, 4});
    EXPECT_FALSE(selects(function, points));
    EXPECT_TRUE(has(plan_text(function({points})), "interleaving in registers"));
  }
}

TEST_F(Fusion, ALargeVarianceTakesOnePassAndLosesNoAccuracy) {
  const Function variance = [](const auto& v) { return var(v[0], 0); };
  NDArray x = noise(1, {4100, 260}) + 3000;
  x = x.at(0, 0).set(1e9).at(7, 1).set(kInf).at(0, 2).set(-kInf).at(9, 3).set(kNan);
  x = evaluated(x.at(Slice{}, 4).set(5).at(Slice{}, 5).set(3e38));
  EXPECT_TRUE(has(plan_text(variance({x})), "1 pass over"));
  EXPECT_TRUE(agrees_with_reference(variance, {x}, {1e-5}));
}

TEST_F(Fusion, ALargeFloat64VarianceIsTakenInBlocksAndLosesNoAccuracy) {
  const Function variance = [](const auto& v) { return var(v[0], 0); };
  NDArray x = noise(1, {4100, 130}, DType::Float64) + 1e6;
  x = x.at(0, 0).set(1e15).at(7, 1).set(kInf).at(4099, 2).set(-kInf).at(9, 3).set(kNan);
  x = evaluated(x.at(Slice{}, 4).set(5));
  EXPECT_TRUE(has(plan_text(variance({x})), "[128,32,130]"));
  EXPECT_TRUE(agrees_with_reference(variance, {x}, {1e-12}));
}

TEST_F(Fusion, WorkOnAConcatenationIsNeitherRepeatedNorCutIntoManyPieces) {
  const NDArray piece = placeholder("piece", {1 << 16});
  const auto exponentials = [&](const std::vector<NDArray>& results) {
    return count(Graph({piece}, results).after("concats").text(), "= exp");
  };
  const NDArray shared = exp(concatenate({piece, -piece}));
  EXPECT_EQ(exponentials({shared + 1, shared * 2}), 2);
  EXPECT_EQ(exponentials({exp(concatenate(std::vector(40, piece)))}), 1);
}

TEST_F(Fusion, SiblingsMergeOnlyUpToTheLimitOfBuffers) {
  std::vector<NDArray> results;
  for (int i = 0; i < 30; ++i) results.push_back(x + i);
  EXPECT_EQ(launches(results), 2);
}

TEST_F(Fusion, AThinProductWithoutALibraryKernelJoinsItsLoop) {
  EXPECT_EQ(launches({cos(matmul(x.astype(DType::Float64), row.astype(DType::Float64)))}), 1);
}

}  // namespace
}  // namespace lazuli::testing
