// Each distribution, by the distance of its samples from the exact cumulative probabilities.
#include <algorithm>
#include <cmath>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Distributions : public OnEveryDevice {
 protected:
  static Shape samples() { return {GetParam() == "reference" ? 2000 : 100000}; }

  // Kolmogorov's test, which true samples fail once in a thousand seeds.
  static ::testing::AssertionResult follows(const NDArray& x,
                                            const std::function<double(double)>& at_most) {
    Doubles values = x.to_vector<double>();
    std::ranges::sort(values);
    const auto size = static_cast<double>(values.size());
    for (auto value = values.begin(); value != values.end();) {
      const double expected = at_most(*value);
      value = std::upper_bound(value + 1, values.end(), *value);
      const double found = static_cast<double>(value - values.begin()) / size;
      if (!(std::abs(found - expected) < 1.95 / std::sqrt(size)))
        return ::testing::AssertionFailure() << found << " for " << expected;
    }
    return ::testing::AssertionSuccess();
  }

  static double poisson_at_most(double count, double rate) {
    double total = 0;
    const auto first = static_cast<std::int64_t>(std::max(rate - 9 * std::sqrt(rate), 0.0));
    for (std::int64_t i = first; i <= static_cast<std::int64_t>(count); ++i) {
      const auto k = static_cast<double>(i);
      total += std::exp(k * std::log(rate) - rate - std::lgamma(k + 1));
    }
    return total;
  }
};
RUN_ON_EVERY_DEVICE(Distributions);

TEST_P(Distributions, IntegersCoverTheirRangeEvenly) {
  EXPECT_TRUE(follows(random::randint(1, samples(), -3, 4), [](double k) { return (k + 4) / 7; }));
  EXPECT_TRUE(follows(random::randint(2, samples(), 0, 256, DType::UInt8),
                      [](double k) { return (k + 1) / 256; }));
  EXPECT_TRUE(holds(random::randint(3, {2}, array({5, -9}), array({6, -8})), {5, -9}));
  EXPECT_TRUE(
      fails_with([] { random::randint(1, {2}, 0, 257, DType::UInt8); }, {"randint", "uint8"}));
  EXPECT_TRUE(fails_with([] { random::randint(1, {2}, 0, 1.5); }, {"randint", "integers"}));
  EXPECT_TRUE(fails_with([] { random::randint(1, {2}, 2, 1); }, {"randint", "low"}));
}

TEST_P(Distributions, IntegersNeedBoundsInOrderThatFitTheirType) {
  const auto draw = [](const NDArrayOrScalar& low, const NDArrayOrScalar& high) {
    return random::randint(1, {2}, low, high, DType::UInt8);
  };
  const auto compiled = compile(draw);
  const auto is_refused = [&](const NDArrayOrScalar& low, const NDArrayOrScalar& high,
                              const std::string& cause) {
    const auto at_the_call = fails_with([&] { draw(low, high); }, {"randint", cause});
    if (!at_the_call) return at_the_call;
    return fails_with([&] { compiled(low, high); }, {"randint", cause, "random_test.cpp"});
  };
  EXPECT_TRUE(is_refused(array({0, 9}), array({5, 3}), "low bound"));
  EXPECT_TRUE(is_refused(array({0, 3}), 3, "low bound"));
  EXPECT_TRUE(is_refused(3, 3, "low bound"));
  EXPECT_TRUE(is_refused(9, 3, "low bound"));
  EXPECT_TRUE(is_refused(0, array({5, 257}), "fit"));
  EXPECT_TRUE(is_refused(array({-1, 0}), 5, "fit"));
  EXPECT_TRUE(is_refused(0, 257, "fit"));
  EXPECT_TRUE(holds(compiled(array({0, 255}), array({1, 256})), {0, 255}));
  EXPECT_TRUE(matches(compiled(3, 200), draw(3, 200)));
  EXPECT_TRUE(fails_with([] { random::randint(1, {2}, INT64_MAX, INT64_MAX - 1); }, {"low bound"}));
  EXPECT_TRUE(fails_with([] { random::randint(1, {2}, 0, array(UINT64_MAX)); }, {"fit"}));
  EXPECT_EQ(random::randint(1, {0}, 0, 0).size(), 0);
}

TEST_P(Distributions, InvalidParametersGiveNoPlausibleSamples) {
  EXPECT_TRUE(holds(random::exponential(1, {2}, array({0.0F, -1.0F})), {0, kNan}));
  EXPECT_TRUE(holds(random::gamma(1, {2}, 2, array({0.0F, -1.0F})), {0, kNan}));
  for (const double probability : {-0.1, 50.0, kNan})
    EXPECT_TRUE(fails_with([&] { random::bernoulli(1, {2}, probability); }, {"from 0 to 1"}));
}

TEST_P(Distributions, UniformMaySpanMoreThanTheLargestFloat) {
  EXPECT_TRUE(
      follows(random::uniform(1, samples(), -3e38, 3e38), [](double x) { return 0.5 + x / 6e38; }));
}

TEST_P(Distributions, BernoulliIsCertainAtItsEnds) {
  EXPECT_TRUE(
      follows(random::bernoulli(1, samples(), 0.2), [](double k) { return 0.8 + 0.2 * k; }));
  EXPECT_TRUE(holds(sum(random::bernoulli(2, {500, 2}, array({0.0F, 1.0F})), 0), {0, 500}));
}

TEST_P(Distributions, ExponentialAndGamma) {
  EXPECT_TRUE(
      follows(random::exponential(1, samples(), 3), [](double x) { return -std::expm1(-x / 3); }));
  EXPECT_TRUE(follows(random::gamma(2, samples(), 0.5, 2),
                      [](double x) { return std::erf(std::sqrt(x / 2)); }));
  for (const double whole : {1.0, 4.0, 900.0}) {
    EXPECT_TRUE(follows(random::gamma(3, samples(), full(samples(), whole)), [&](double x) {
      return 1 - poisson_at_most(whole - 1, x);
    })) << whole;
  }
  EXPECT_TRUE(holds(random::gamma(4, {3}, array({0.0F, -1.0F, NAN})), {0, kNan, kNan}));
}

TEST_P(Distributions, PoissonAtSmallAndLargeRates) {
  for (const double rate : {0.1, 9.5, 10.0, 300.0, 1e5}) {
    const auto at_most = [&](double k) { return poisson_at_most(k, rate); };
    EXPECT_TRUE(follows(random::poisson(1, samples(), rate), at_most)) << rate;
    EXPECT_TRUE(follows(random::poisson(2, samples(), array(rate)), at_most)) << rate;
  }
  EXPECT_TRUE(holds(random::poisson(3, {3}, array({0.0F, -1.0F, NAN})), {0, 0, 0}));
}

}  // namespace
}  // namespace lazuli::testing
