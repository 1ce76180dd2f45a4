// Producers that run a tile at a time inside their consumers, and pieces that are written in place.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr const char* kKept = "is kept in the cache";
constexpr Slice kBefore{.stop = -2}, kMiddle{1, -1}, kAfter{.start = 2};

class LoopBands : public ::testing::Test {
 protected:
  LoopBands() { set_thread_count(2); }

  // Returns the plan, after comparing the result with that of one op at a time.
  static Report checked(const Function& function, const std::vector<NDArray>& inputs) {
    const NDArray fused = evaluated(function(inputs));
    Report plan = explain(Graph::of(compile(function), inputs));
    const SettingsGuard settings;
    set_fusion_enabled(false);
    EXPECT_EQ(count(explain(Graph::of(compile(function), inputs)).text(), kKept), 0);
    const NDArray unfused = function(inputs);
    EXPECT_EQ(max(abs(fused - unfused)).item<double>(), 0);
    return plan;
  }

 private:
  SettingsGuard settings_;
};

NDArray smoothed(const NDArray& u) {
  return 0.2 * (u(kMiddle, kMiddle) + u(kBefore, kMiddle) + u(kAfter, kMiddle) +
                u(kMiddle, kBefore) + u(kMiddle, kAfter));
}

TEST_F(LoopBands, StagesOfAStencilAreNeverStoredWhole) {
  for (const Shape& shape : {Shape{1501, 1499}, Shape{13, 200003}, Shape{200003, 13}}) {
    const NDArray u = noise(1, shape);
    const Report plan =
        checked([](const auto& v) { return smoothed(smoothed(smoothed(v[0]))); }, {u});
    EXPECT_EQ(count(plan.text(), kKept), 2) << plan.text();
    EXPECT_LT(plan.peak_bytes, u.size() * sizeof(float));
  }
}

TEST_F(LoopBands, SoIsACostlyOperandOfAVolume) {
  const auto filtered = [](const auto& v) { return smoothed(exp(v[0])); };
  EXPECT_EQ(count(checked(filtered, {noise(1, {101, 103, 411})}).text(), kKept), 1);
}

TEST_F(LoopBands, AStageThatIsAlsoReadBackwardsIsStored) {
  const auto both = [](const auto& v) {
    const NDArray once = smoothed(v[0]);
    return smoothed(once) + flip(once)(kMiddle, kMiddle);
  };
  EXPECT_EQ(count(checked(both, {noise(1, {700, 900})}).text(), kKept), 0);
}

TEST_F(LoopBands, AScanSharesItsTilesWithTheLoopsAroundIt) {
  const auto paths = [](const auto& v) {
    return max(exp(cumsum(v[0] * 0.01 + arange(251) * 1e-4, 1)), 1);
  };
  const Report plan = checked(paths, {noise(1, {3001, 251})});
  EXPECT_EQ(count(plan.text(), kKept), 2) << plan.text();
}

TEST_F(LoopBands, NoneIsFormedWhoseTilesWouldBeAFewColumnsWide) {
  const auto down = [](const auto& v) { return cumsum(v[0] * 2, 0) * 0.5; };
  for (const Shape& shape : {Shape{30000, 64}, Shape{6000, 90}})
    EXPECT_EQ(count(checked(down, {noise(1, shape)}).text(), kKept), 0);
}

TEST_F(LoopBands, AScatterTakesItsUpdatesInOrderAndStoresNone) {
  for (const Combine combine : {Combine::Add, Combine::Replace}) {
    const auto binned = [&](const auto& v) {
      return scatter(v[1], (tanh(v[0]) * 49).astype(DType::Int64), exp(v[0] * 9), 0, combine);
    };
    const Report plan = checked(binned, {noise(1, {400009}), noise(2, {50})});
    EXPECT_EQ(count(plan.text(), kKept), 2) << plan.text();
    EXPECT_LE(plan.peak_bytes, 256U);
  }
}

TEST_F(LoopBands, ABadIndexInALateTileLeavesTheBaseIntact) {
  const auto add = compile(
      [](const NDArray& base, const NDArray& places) { return scatter_add(base, places, 1.0); });
  NDArray base = evaluated(copy(ones({50})));
  const NDArray places = evaluated(where(arange(400009) == 390000, 50, 3));
  EXPECT_TRUE(has(explain(Graph::of(add, base, places)).text(), kKept));
  EXPECT_TRUE(fails_with([&] { eval(add(base, places)); }, {"index 50 is out of range"}));
  EXPECT_TRUE(matches(base, ones({50})));
}

TEST_F(LoopBands, AnUpdateOfMostOfAnArrayCopiesOnlyItsBorder) {
  const NDArray u = noise(1, {300, 301});
  const Report plan =
      checked([](const auto& v) { return v[0].at(kMiddle, kMiddle).set(smoothed(v[0])); }, {u});
  ASSERT_EQ(plan.kernels.size(), 1U);
  EXPECT_LT(plan.kernels[0].bytes, 2.1 * 300 * 301 * sizeof(float));
}

TEST_F(LoopBands, TheBorderOfAnUpdateKeepsTheSumsOfWholeRows) {
  const NDArray u = evaluated(copy(ones({300, 301})));
  const NDArray v = (u + sum(u, 1, keepdims)).at(kMiddle, kMiddle).set(u(kMiddle, kMiddle));
  eval(v);
  EXPECT_TRUE(holds(v(7, Slice{.step = 150}), {302, 1, 302}));
}

TEST_F(LoopBands, AStencilOfRollsWritesEachElementOnce) {
  const auto rolled = [](const auto& v) {
    return roll(v[0], 1, 0) + roll(v[0], -1, 0) + roll(v[0], 1, 1) + roll(v[0], -1, 1);
  };
  const Report plan = checked(rolled, {noise(1, {300, 301})});
  EXPECT_EQ(plan.kernels.size(), 1U);
  EXPECT_EQ(plan.peak_bytes, sizeof(float) * 300 * 301);
  EXPECT_TRUE(has(plan.kernels[0].implementation, " x 301")) << "It describes its largest piece";
}

}  // namespace
}  // namespace lazuli::testing
