// A bad index throws at the call that takes it, and a good one costs as little as it can.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using IndexChecks = OnEveryDevice;

// How many steps run while `record` does.
std::uint64_t steps_during(const std::function<void()>& record) {
  const std::uint64_t before = stats().kernels_launched;
  record();
  return stats().kernels_launched - before;
}

NDArray picked(const NDArray& w, const NDArray& labels) {
  return sum(take_along_axis(w * w, reshape(labels, {-1, 1}), 1));
}

TEST_P(IndexChecks, AVariableKeepsItsLastGoodValue) {
  const std::vector<std::function<NDArray(const NDArray&, const NDArray&)>> updates{
      [](const NDArray& t, const NDArray& i) { return scatter(t, reshape(i, {2, 1}), 5, 1); },
      [](const NDArray& t, const NDArray& i) { return scatter_add(t, reshape(i, {2, 1}), 5, 1); },
      [](const NDArray& t, const NDArray& i) { return t + sum(take(t, i, 1)); },
      [](const NDArray& t, const NDArray& i) { return t - 0.1 * grad(picked)(t, i); },
      [](const NDArray& t, const NDArray& i) {
        return t +
               sum(vmap([](const NDArray& row, const NDArray& j) { return take(row, j); })(t, i));
      },
      compile([](const NDArray& t, const NDArray& i) { return t - grad(picked)(t, i); })};
  const std::vector<NDArray> bad{array({0, 3}), array({-4, 0}), array({1, 1}) * 2 + 1,
                                 array({0.5F, 9.5F}).astype(DType::Int32),
                                 array<std::uint64_t>({0, UINT64_MAX})};
  for (const auto& update : updates) {
    for (const NDArray& indices : bad) {
      NDArray t = evaluated(ones({2, 3})) * 2;
      EXPECT_TRUE(fails_with([&] { t = update(t, indices); }, {"out of range", "size 3"}));
      EXPECT_TRUE(holds(t, Doubles(6, 2)));
      t = update(t, array({2, -3}));
      EXPECT_FALSE(holds(t, Doubles(6, 2)));
    }
  }
}

TEST_P(IndexChecks, AMovedArgumentSurvivesACompiledCall) {
  const auto step =
      compile([](const NDArray& t, const NDArray& i) { return scatter(t + 1, i, 5, 0); });
  NDArray t = evaluated(ones({3}));
  EXPECT_TRUE(fails_with([&] { t = step(std::move(t), array({3})); }, {"out of range"}));
  EXPECT_TRUE(holds(t, {1, 1, 1}));  // NOLINT(bugprone-use-after-move)
}

TEST_P(IndexChecks, IndicesInRangeByConstructionStayPending) {
  const NDArray x = noise(1, {8, 8}), anything = evaluated(arange(5) * 1000);
  const auto record = [&] {
    for (const NDArray& indices :
         {arange(8), 7 - arange(8), argmax(x, 1), argsort(x(0)), top_k(x(0), 3).indices,
          anything % 8, clip(anything, 0, 7), (x(0) > 0).astype(DType::Int32),
          where(x(0) > 0, 1, 5), random::randint(1, {4}, 0, 8)})
      std::ignore = take(x, indices, 0);
    std::ignore = resize(reshape(x, {1, 1, 8, 8}), {1, 1, 5, 11});
  };
  EXPECT_EQ(steps_during(record), 0);
}

TEST_P(IndexChecks, ABuffersRangeServesItsSlices) {
  const NDArray table = noise(1, {10, 4});
  const NDArray labels = evaluated((noise(2, {1000}) * 1e6).astype(DType::Int32) / 1 > 0) * 9;
  const NDArray stored = compile([](const NDArray& x) { return x + 0; })(labels);
  std::ignore = take(table, stored(Slice{0, 10}), 0);
  const auto epoch = [&] {
    for (int i = 10; i < 1000; i += 10) std::ignore = take(table, stored(Slice{i, i + 10}), 0);
  };
  EXPECT_EQ(steps_during(epoch), 0);
  EXPECT_TRUE(fails_with([&] { std::ignore = take(table(Slice{0, 9}), stored, 0); }, {"index 9"}));
}

TEST_P(IndexChecks, AGoodSliceOfABadBufferIsTaken) {
  const NDArray labels = array({1, 0, 99});
  EXPECT_TRUE(holds(take(array({5, 6}), labels(Slice{0, 2})), {6, 5}));
}

RUN_ON_EVERY_DEVICE(IndexChecks);

}  // namespace
}  // namespace lazuli::testing
