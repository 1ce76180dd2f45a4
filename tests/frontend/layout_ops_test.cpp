// The ops that rearrange, select and order elements, against values from NumPy.
#include <algorithm>
#include <numeric>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

class LayoutOps : public OnEveryDevice {
 protected:
  static NDArray reals(const Doubles& values) { return of(DType::Float32, values); }
  static NDArray counting(const Shape& shape) {
    Floats values(ones(shape).size());
    std::iota(values.begin(), values.end(), 0.0F);
    return array(values, shape);
  }
};
RUN_ON_EVERY_DEVICE(LayoutOps);

TEST_P(LayoutOps, StackAndSplit) {
  const NDArray x = counting({2, 3});
  const NDArray stacked = stack({x, x + 6}, -1);
  EXPECT_EQ(stacked.shape(), (Shape{2, 3, 2}));
  EXPECT_TRUE(holds(stacked, {0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}));
  EXPECT_TRUE(holds(split(x, 3, 1).at(1), {1, 4}));
  const Arrays parts = split_at(x, {1, 5}, -1);
  ASSERT_EQ(parts.size(), 3U);
  EXPECT_TRUE(holds(parts[1], {1, 2, 4, 5}));
  EXPECT_EQ(parts[2].shape(), (Shape{2, 0}));
  EXPECT_TRUE(fails_with([&] { split(x, 2, 1); }, {"split", "size 3", "split_at"}));
  EXPECT_TRUE(fails_with([&] { stack({x, x(0)}); }, {"stack", "(2,3)", "(3,)"}));
  EXPECT_TRUE(fails_with([&] { stack({}); }, {"stack"}));
}

TEST_P(LayoutOps, FlipRollTileAndRepeat) {
  const NDArray x = counting({2, 3});
  EXPECT_TRUE(holds(flip(x), {5, 4, 3, 2, 1, 0}));
  EXPECT_TRUE(holds(flip(x, 0), {3, 4, 5, 0, 1, 2}));
  EXPECT_TRUE(holds(roll(x, 1), {5, 0, 1, 2, 3, 4}));
  EXPECT_TRUE(holds(roll(x, -7, 1), {1, 2, 0, 4, 5, 3}));
  EXPECT_TRUE(holds(tile(x, {2}), {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
  EXPECT_EQ(tile(x, {2, 0, 1}).shape(), (Shape{2, 0, 3}));
  EXPECT_TRUE(holds(repeat(x, 2, 0), {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}));
  EXPECT_TRUE(holds(repeat(x(0), 2), {0, 0, 1, 1, 2, 2}));
  EXPECT_TRUE(fails_with([&] { tile(x, {-1}); }, {"tile"}));
}

TEST_P(LayoutOps, PaddingOfEachKindAndOfAnyWidth) {
  const NDArray x = reals({1, 2, 3});
  EXPECT_TRUE(holds(pad(reshape(x, {1, 3}), {{1, 0}, {0, 1}}, 9), {9, 9, 9, 9, 1, 2, 3, 9}));
  EXPECT_TRUE(holds(pad(x, {{2, 1}}, PadMode::Edge), {1, 1, 1, 2, 3, 3}));
  EXPECT_TRUE(holds(pad(x, {{2, 5}}, PadMode::Reflect), {3, 2, 1, 2, 3, 2, 1, 2, 3, 2}));
  EXPECT_TRUE(holds(pad(x, {{2, 4}}, PadMode::Symmetric), {2, 1, 1, 2, 3, 3, 2, 1, 1}));
  EXPECT_TRUE(holds(pad(x, {{4, 2}}, PadMode::Wrap), {3, 1, 2, 3, 1, 2, 3, 1, 2}));
  EXPECT_TRUE(holds(pad(zeros({0}), {{1, 1}}, 7), {7, 7}));
  EXPECT_TRUE(fails_with([&] { pad(x, {{-1, 0}}); }, {"pad", "slice"}));
  EXPECT_TRUE(fails_with([&] { pad(zeros({0}), {{1, 0}}, PadMode::Edge); }, {"pad", "empty"}));
}

TEST_P(LayoutOps, TrianglesDropEvenNaN) {
  const NDArray x = reshape(reals({1, kNan, 3, 4, 5, 6}), {2, 3});
  EXPECT_TRUE(holds(tril(x), {1, 0, 0, 4, 5, 0}));
  EXPECT_TRUE(holds(triu(x, 2), {0, 0, 3, 0, 0, 0}));
  EXPECT_TRUE(matches(triu(x, INT64_MIN), x));
}

TEST_P(LayoutOps, SlidingWindowsAreAViewThatFuses) {
  const NDArray x = counting({8});
  EXPECT_TRUE(holds(sliding_windows(x, 2, 0, 3, 2), {0, 2, 3, 5}));
  const NDArray moving = sum(sliding_windows(x, 5), -1);
  EXPECT_TRUE(GetParam() == "reference" || launches({moving}) == 1);
  EXPECT_TRUE(holds(moving, {10, 15, 20, 25}));
  EXPECT_TRUE(fails_with([&] { sliding_windows(x, 9); }, {"does not fit", "(8,)"}));
}

TEST_P(LayoutOps, TakeAlongAxisBroadcastsAndChecks) {
  const NDArray x = counting({2, 3});
  EXPECT_TRUE(holds(take_along_axis(x, array({{2, 0}, {-1, 1}}), 1), {2, 0, 5, 4}));
  EXPECT_TRUE(holds(take_along_axis(x, array({{1}}), 0), {3, 4, 5}));
  EXPECT_TRUE(
      fails_with([&] { eval(take_along_axis(x, array({{3}}), 1)); }, {"index 3", "size 3"}));
  EXPECT_TRUE(fails_with([&] { take_along_axis(x, array({0}), 1); }, {"(1,)", "(2,3)"}));
}

TEST_P(LayoutOps, ScattersApplyTheirUpdatesInOrder) {
  const NDArray base = reals({1, 2, 3, 4});
  const NDArray places = array({0, -1, 0});
  const NDArray updates = reals({5, kNan, -2});
  EXPECT_TRUE(holds(scatter(base, places, updates), {-2, 2, 3, kNan}));
  EXPECT_TRUE(holds(scatter_add(base, places, updates), {4, 2, 3, kNan}));
  EXPECT_TRUE(holds(scatter(base, places, updates, 0, Combine::Multiply), {-10, 2, 3, kNan}));
  EXPECT_TRUE(holds(scatter(base, places, updates, 0, Combine::Max), {5, 2, 3, kNan}));
  EXPECT_TRUE(holds(scatter(base, places, updates, 0, Combine::Min), {-2, 2, 3, kNan}));
  EXPECT_TRUE(holds(base, {1, 2, 3, 4}));
  EXPECT_TRUE(holds(scatter_add(zeros({3}, DType::Int8), places, 100), {-56, 0, 100}));
  EXPECT_TRUE(holds(scatter(counting({2, 2}), array({1}), 9, 1), {0, 9, 2, 9}));
  EXPECT_TRUE(holds(scatter(counting({2, 2}), array({{1, 0}}), 9, 0), {0, 9, 9, 3}));
}

TEST_P(LayoutOps, AScatterOutOfRangeLeavesItsBaseIntact) {
  const auto put = compile([](const NDArray& x, const NDArray& i) { return scatter(x, i, 9); });
  NDArray base = reals({1, 2});
  EXPECT_TRUE(fails_with([&] { base = scatter(base, array({0, 2}), 9); }, {"index 2", "size 2"}));
  EXPECT_TRUE(fails_with([&] { put(base, array({0, -3})); }, {"index -3"}));
  EXPECT_TRUE(holds(base, {1, 2}));
}

TEST_P(LayoutOps, RunningSumsAndProducts) {
  const NDArray x = counting({2, 3}) + 1;
  EXPECT_TRUE(holds(cumsum(x), {1, 3, 6, 10, 15, 21}));
  EXPECT_TRUE(holds(cumsum(x, 0), {1, 2, 3, 5, 7, 9}));
  EXPECT_TRUE(holds(cumprod(x, -1), {1, 2, 6, 4, 20, 120}));
  EXPECT_TRUE(matches(cumsum(x > 2), array(Longs{0, 0, 1, 2, 3, 4})));
  EXPECT_TRUE(holds(cumsum(reals({1, kInf, 1, -kInf, 1})), {1, kInf, kInf, kNan, kNan}));
  EXPECT_TRUE(holds(cumsum(full({1 << 22}, 0.1F))(-1), {419430.4}, {1e-6}));
  EXPECT_TRUE(matches(cumsum(broadcast_to(arange(71)(Slice{}, newaxis), {71, 5}), 1),
                      arange(71)(Slice{}, newaxis) * arange(1, 6)));
  EXPECT_EQ(cumsum(zeros({0, 3}), 1).to_vector<float>().size(), 0U);
}

TEST_P(LayoutOps, SortsAreStableAndPutNaNLast) {
  const NDArray x = reals({2, kNan, 0, -kInf, -0.0, 2, -kNan});
  EXPECT_TRUE(holds(argsort(x), {3, 2, 4, 0, 5, 1, 6}));
  EXPECT_TRUE(holds(argsort(x, 0, Order::Descending), {1, 6, 0, 5, 2, 4, 3}));
  EXPECT_TRUE(holds(sort(x), {-kInf, 0, -0.0, 2, 2, kNan, kNan}));
  EXPECT_TRUE(holds(sort(array({{3, -1}, {-2, 4}}), 0), {-2, -1, 3, 4}));
  const auto [values, indices] = top_k(reals({1, 7, 3, 7}), 3);
  EXPECT_TRUE(holds(values, {7, 7, 3}));
  EXPECT_TRUE(holds(indices, {1, 3, 2}));
  EXPECT_TRUE(fails_with([&] { top_k(x, 8); }, {"top_k", "8", "(7,)"}));
}

TEST_P(LayoutOps, LongLinesSortAsTheStandardLibraryDoes) {
  for (const DType dtype : {DType::Float32, DType::Int64, DType::UInt8}) {
    const NDArray x = evaluated(round(noise(1, {3001}) * 300).astype(dtype));
    const Doubles values = x.to_vector<double>();
    Longs order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int64_t i) { return values[i]; });
    EXPECT_EQ(argsort(x, 0, Order::Descending).to_vector<std::int64_t>(), order) << dtype;
    order.resize(9);
    EXPECT_EQ(top_k(x, 9).indices.to_vector<std::int64_t>(), order) << dtype;
  }
}

TEST_P(LayoutOps, MasksAndNonzeroLearnTheirShape) {
  const NDArray x = reshape(reals({0, kNan, -0.0, 3, 0, -1}), {2, 3});
  const Arrays coordinates = nonzero(x);
  EXPECT_TRUE(holds(coordinates.at(0), {0, 1, 1}));
  EXPECT_TRUE(holds(coordinates.at(1), {1, 0, 2}));
  EXPECT_TRUE(holds(x(x > 0), {3}));
  EXPECT_EQ(x(x > 9).shape(), Shape{0});
  EXPECT_TRUE(holds(x(array({false, true})), {3, 0, -1}));
  EXPECT_TRUE(fails_with([&] { (void)x(array({true})); }, {"mask (1,)", "(2,3)"}));
  EXPECT_TRUE(
      fails_with([&] { compile([](const NDArray& y) { return y(y > 0); })(x); }, {"being traced"}));
}

TEST_P(LayoutOps, UniqueValuesAndRows) {
  const Unique all = unique_all(reals({2, kNan, 1, 2, kNan, 1, 1}));
  EXPECT_TRUE(holds(all.values, {1, 2, kNan}));
  EXPECT_TRUE(holds(all.indices, {2, 0, 1}));
  EXPECT_TRUE(holds(all.inverse, {1, 2, 0, 1, 2, 0, 0}));
  EXPECT_TRUE(holds(all.counts, {3, 2, 2}));
  EXPECT_TRUE(
      holds(unique_all(array({{1, 2}, {0, 9}, {1, 2}, {1, 0}}), 0).values, {0, 9, 1, 0, 1, 2}));
  EXPECT_EQ(unique(zeros({0, 2})).shape(), Shape{0});
}

}  // namespace
}  // namespace lazuli::testing
