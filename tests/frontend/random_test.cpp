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
