// A plain C++ loop, which records all of its steps, must keep to a few plans.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;
using Pair = std::pair<NDArray, NDArray>;

// Two chains of different depths, one of which feeds the other, and a value that feeds neither.
std::pair<Pair, NDArray> filter_step(const Pair& state, const NDArray& reading) {
  const NDArray spread = matmul(state.second, transpose(state.second)) / 8 + eye(3);
  const NDArray gain = spread / (sum(spread) + 1);
  const NDArray error = reading - state.first;
  return {{state.first + matmul(gain, error), tanh(spread - matmul(gain, spread))},
          sum(error * error)};
}

std::uint64_t plans_of(const std::function<void()>& action) {
  const std::uint64_t before = stats().plans_built;
  action();
  return stats().plans_built - before;
}

TEST(LazyLoops, PiecesShareAPlanAndASecondCallBuildsNone) {
  const SettingsGuard settings(Device::cpu());
  const NDArray readings = noise(1, {4000, 3});
  const Pair first(noise(2, {3}), noise(3, {3, 3}));
  const NDArray expected = evaluated(scan(filter_step, first, readings).second);
  NDArray errors;
  const auto run = [&] {
    Pair state = first;
    Arrays history;
    for (int i = 0; i < readings.shape(0); ++i) {
      const auto [next, error] = filter_step(state, readings(i));
      state = next;
      history.push_back(error);
    }
    eval(errors = stack(history));
  };
  EXPECT_LE(plans_of(run), 12);
  EXPECT_EQ(plans_of(run), 0);
  EXPECT_TRUE(matches(errors, expected, {1e-4, 1e-4}));
}

TEST(LazyLoops, StepsThatDifferAndALongHistoryKeepTheirPlans) {
  const SettingsGuard settings(Device::cpu());
  const NDArray first = noise(1, {100});
  const auto run = [&] {
    NDArray x = first, total = zeros({});
    Arrays history;
    for (int i = 0; i < 20000; ++i) {
      x = 0.5 * (x + roll(x, 1));
      if (i % 7 == 0) x = x - mean(x);
      if (i % 100 == 0) total = total + sum(x * x);
      history.push_back(x(0));
    }
    const NDArray all = stack(history);
    eval(x, total, all);
    EXPECT_TRUE(matches(all(-1), x(0)));
  };
  run();
  EXPECT_EQ(plans_of(run), 0);
}

TEST(LazyLoops, LargeTemporaryOfAStepIsNotStoredAtACut) {
  const SettingsGuard settings(Device::cpu());
  ResourceScope scope;
  NDArray x = noise(1, {400});
  for (int i = 0; i < 700; ++i) {
    const NDArray distances = x(newaxis) - x(Slice{}, newaxis);
    x = tanh(x + sum(distances, 1) / 1000) * 2 + 1;
  }
  eval(x);
  EXPECT_LT(scope.peak_bytes(), 400 * 400 * sizeof(float));
}

}  // namespace
}  // namespace lazuli::testing
