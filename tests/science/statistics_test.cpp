// What tests/numpy cannot ask of indices, counts and quantiles: traces, errors and accuracy.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Statistics : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(Statistics);

TEST_P(Statistics, CountExactlyPastWhatAFloatHolds) {
  if (GetParam() != "cpu") GTEST_SKIP() << "it takes too long here";
  const std::int64_t count = (1 << 24) + 3;
  EXPECT_EQ(histogram(zeros({count}), 1).counts.item<std::int64_t>(), count);
}

TEST_P(Statistics, KeepTheDifferencesOfLargeIntegers) {
  const NDArray times = array({1700000000, 1700000010, 1700000020});
  EXPECT_TRUE(holds(gradient(times), {10, 10, 10}));
  EXPECT_TRUE(holds(gradient(array({0.0F, 5.0F, 10.0F}), times), {0.5, 0.5, 0.5}));
  EXPECT_TRUE(holds(interp(1700000005, times, array({0.0F, 1.0F, 2.0F})), {0.5}));
}

TEST_P(Statistics, CountInATraceWithAKnownLength) {
  const auto counts = compile([](const NDArray& x) { return bincount(x, 3); });
  EXPECT_TRUE(holds(counts(array({2, 0, 2})), {1, 0, 2}));
  for (const int bad : {3, -1})
    EXPECT_TRUE(fails_with([&] { counts(array({2, 0, bad})); }, {"out of range"}));
  EXPECT_TRUE(
      fails_with([] { static_cast<void>(bincount(array({1, -2}))); }, {"bincount", "one is -2"}));
  const auto bins = vmap([](const NDArray& x) { return histogram(x, 2).counts; });
  EXPECT_TRUE(holds(bins(array({{0.0, 1.0, 5.0, kNan}, {2.0, 2.0, 2.0, kInf}})), {2, 1, 0, 3}));
}

TEST_P(Statistics, NameWhatIsWrongWithTheirArguments) {
  const NDArray x = arange(4.0);
  EXPECT_TRUE(fails_with([&] { static_cast<void>(quantile(x, 50)); }, {"quantile", "from 0 to 1"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(quantile(x, array({0.5, kNan}))); }, {"from 0 to 1"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(histogram(x, flip(x))); }, {"histogram", "ascending"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(histogram(x, 3, {{0, kInf}})); }, {"finite"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(repeat(x, array({1, -1, 0, 0}))); },
                         {"repeat", "from 0"}));
  EXPECT_TRUE(
      holds(compile([&](const NDArrayOrScalar& q) { return quantile(x, q); })(1.5), {kNan}));
  EXPECT_TRUE(holds(nanargmax(array({kNan, kNan})), {-1}));
}

TEST_P(Statistics, SpecialFunctionsAreWithinAFewUlp) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const double eps = finfo(dtype).eps;
    const NDArray tails = 1 - power(eps, linspace(0, 1, 500, DType::Float64));
    const NDArray x = evaluated(concatenate({tails, -tails / 1e6}).astype(dtype));
    EXPECT_TRUE(agrees_with_reference([](const auto& v) { return erfinv(v[0]); }, {x}, {3 * eps}));
    EXPECT_TRUE(matches(erf(erfinv(x)), x, {16 * eps}));
  }
}

class ArrayIndices : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(ArrayIndices);

TEST_P(ArrayIndices, AreEachCheckedAgainstTheirOwnAxis) {
  const NDArray x = reshape(arange(6), {2, 3}), good = array({0, 1}), bad = array({0, 3});
  EXPECT_TRUE(fails_with([&] { static_cast<void>(x(good, bad)); }, {"index 3", "size 3"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(x.at(-bad, good).add(1)); }, {"index -3", "size 2"}));
  EXPECT_TRUE(
      fails_with([&] { compile([&](const NDArray& j) { return x(good, j); })(bad); }, {"index 3"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(x(good, array({0, 1, 2}))); }, {"do not broadcast"}));
  EXPECT_TRUE(
      fails_with([&] { static_cast<void>(x(Slice{}, good > 0)); }, {"mask (2,)", "from axis 1"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(x(good, good, good)); }, {"too many"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(x(0, good * 1.0)); }, {"integers"}));
}

TEST_P(ArrayIndices, AMaskWithOneValueWorksInATrace) {
  const auto clipped = compile([](const NDArray& x) {
    return x.at(x > 3).set(9).at(Slice{}, x(0) == 1).add(10).at(x(Slice{}, 0) > 0).min(x(1) + 1);
  });
  EXPECT_TRUE(holds(clipped(reshape(arange(6), {2, 3})), {0, 11, 2, 3, 5, 6}));
}

}  // namespace
}  // namespace lazuli::testing
