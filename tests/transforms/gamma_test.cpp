// The derivatives of gamma samples by their concentration.
#include <cmath>

#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

using Unary = std::function<NDArray(const NDArray&)>;

Unary slope(const Unary& function) {
  return grad([function](const NDArray& x) { return sum(function(x)); });
}

NDArray log_samples(const NDArray& concentration) {
  return log(random::gamma(11, concentration.shape(), concentration));
}

// The sum of `(a + k)^-power` over all k: trigamma for 2, and half of minus its derivative for 3.
double zeta(int power, double a) {
  constexpr int kTerms = 10000;
  double total = std::pow(a + kTerms - 0.5, 1 - power) / (power - 1);
  for (int k = 0; k < kTerms; ++k) total += std::pow(a + k, -power);
  return total;
}

// Within four standard errors, or rounding.
::testing::AssertionResult has_mean(const NDArray& samples, double expected) {
  const NDArray x = evaluated(samples).astype(DType::Float64);
  const double error = stddev(x).item<double>() / std::sqrt(x.size());
  return holds(mean(x), {expected}, {1e-4, 4 * error});
}

class GammaDerivatives : public OnEveryDevice {
 protected:
  static Shape samples() { return {GetParam() == "reference" ? 300 : 20000}; }
};
RUN_ON_EVERY_DEVICE(GammaDerivatives);

// The mean of the logarithm is digamma of the concentration.
TEST_P(GammaDerivatives, AreUnbiasedToSecondOrder) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const double a : {0.2, 0.99, 1.0, 2.5, 40.0, 5e3, 1e9}) {
      const NDArray concentration = evaluated(full(samples(), a, dtype));
      EXPECT_TRUE(has_mean(slope(log_samples)(concentration), zeta(2, a))) << a;
      EXPECT_TRUE(has_mean(slope(slope(log_samples))(concentration), -2 * zeta(3, a))) << a;
    }
  }
}

TEST_P(GammaDerivatives, OfTheLogarithmAreUnbiasedWhereSamplesWouldUnderflow) {
  for (const double a : {0.01, 0.05}) {
    const NDArray concentration = evaluated(full(samples(), a));
    EXPECT_TRUE(all(isfinite(log_samples(concentration))).item<bool>()) << a;
    EXPECT_TRUE(has_mean(slope(log_samples)(concentration), zeta(2, a))) << a;
  }
}

TEST_P(GammaDerivatives, OfTheMeanAreTheScaleEvenWhereSamplesUnderflow) {
  const Unary draw = [](const NDArray& a) { return random::gamma(5, a.shape(), a, 3); };
  for (const double a : {0.02, 1.0, 1e20})
    EXPECT_TRUE(has_mean(slope(draw)(evaluated(full(samples(), a))), 3)) << a;
}

// Differences of the cumulative probability, by its series, give the slope of a quantile.
TEST_P(GammaDerivatives, KeepTheCumulativeProbabilityFixed) {
  const auto at_most = [](double a, double x) {
    double total = 0;
    for (int k = 0; k < 300; ++k)
      total += std::exp((a + k) * std::log(x) - x - std::lgamma(a + k + 1));
    return total;
  };
  for (const double a : {1.0, 1.7, 25.0}) {
    const NDArray concentration = evaluated(full({50}, a, DType::Float64));
    Doubles expected;
    for (const double z : log_samples(concentration).to_vector<double>()) {
      const double x = std::exp(z), density = std::exp(a * z - x - std::lgamma(a));
      expected.push_back((at_most(a - 1e-4, x) - at_most(a + 1e-4, x)) / 2e-4 / density);
    }
    EXPECT_TRUE(holds(slope(log_samples)(concentration), expected, {1e-6})) << a;
  }
}

TEST(GammaDerivative, IsTheSameThroughEveryTransformAndASavedGraph) {
  const NDArray a = array({0.5F, 1.0F, 7.0F}), expected = evaluated(slope(log_samples)(a));
  constexpr Tolerance kRounding{1e-5};
  EXPECT_TRUE(matches(compile(slope(log_samples))(a), expected, kRounding));
  EXPECT_TRUE(matches(jvp(log_samples, a, ones({3})).second, expected, kRounding));
  EXPECT_TRUE(matches(vmap(slope(log_samples))(stack({a + 1, a}))(1), expected, kRounding));
  const TemporaryFolder folder;
  Graph::of(compile(log_samples), a).save(folder / "gamma.lz");
  const Graph loaded = Graph::load(folder / "gamma.lz");
  EXPECT_TRUE(
      matches(slope([&](const NDArray& v) { return loaded({v})[0]; })(a), expected, kRounding));
}

TEST(GammaDerivative, ChangesNoSampleAndAddsNoWorkToADraw) {
  const NDArray a = of(DType::Float32, {0, 0.5, 1, 7, 1e30, kInf, -1, kNan});
  EXPECT_TRUE(matches(compile(log_samples)(a), log_samples(a)));
  const Graph graph = Graph::of(compile(log_samples), a);
  EXPECT_EQ(count(graph.text(), "expm1"), 1);
  EXPECT_EQ(count(graph.after("dce").text(), "expm1"), 0);
}

TEST(GammaDerivative, OfThirdOrderIsNotFinite) {
  EXPECT_FALSE(isfinite(slope(slope(slope(log_samples)))(full({}, 2.0))).item<bool>());
}

}  // namespace
}  // namespace lazuli::testing
