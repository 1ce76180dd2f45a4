// The functions that the LLVM backend inlines.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <numbers>
#include <random>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Unary = NDArray (*)(const NDArrayOrScalar&);

struct InlineFunction {
  const char* name;
  Unary ours;
  double (*exact)(double);
  long double (*more_exact)(long double);
  double range;  // Of the inputs at which it does its work.
};

class InlineMaths : public ::testing::TestWithParam<InlineFunction> {};
INSTANTIATE_TEST_SUITE_P(, InlineMaths,
                         ::testing::Values(InlineFunction{"exp", exp, std::exp, std::exp, 750},
                                           InlineFunction{"log", log, std::log, std::log, 4},
                                           InlineFunction{"tanh", tanh, std::tanh, std::tanh, 21},
                                           InlineFunction{"sin", sin, std::sin, std::sin, 4e9},
                                           InlineFunction{"cos", cos, std::cos, std::cos, 4e9},
                                           InlineFunction{"erf", erf, std::erf, std::erf, 6.5},
                                           InlineFunction{"asin", arcsin, std::asin, std::asin, 1}),
                         [](const auto& test) { return test.param.name; });

// The distance between floats near `x`: 2^-23 of the power of two at or below it.
double ulp_at(double x) {
  const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(x) & 0x7FFULL << 52);
  return std::max(power, 0x1p-126) * 0x1p-23;
}

// Every 1021st float; with LAZULI_TEST_FLOAT_STEP=1, every float.
TEST_P(InlineMaths, IsWithinFourUlp) {
  const char* given = std::getenv("LAZULI_TEST_FLOAT_STEP");
  const std::uint64_t step = given != nullptr ? std::stoull(given) : 1021;
  const InlineFunction function = GetParam();
  double worst = 0;
  for (std::uint64_t bits = 0; bits >> 32 == 0;) {
    Floats inputs;
    for (; inputs.size() < 1U << 20 && bits >> 32 == 0; bits += step) {
      inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    const Floats results = function.ours(array(inputs)).to_vector<float>();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const double exact = function.exact(inputs[i]);
      if (static_cast<float>(exact) == results[i] || (std::isnan(exact) && std::isnan(results[i])))
        continue;
      const double error = std::abs(results[i] - exact) / ulp_at(exact);
      if (error <= worst) continue;
      ASSERT_LE(error, 4) << "at " << inputs[i];
      worst = error;
    }
  }
  std::cout << "at most " << worst << " ulp\n";
}

// Any bits, the function's own range at every scale, and the neighbours of multiples of pi / 2.
TEST_P(InlineMaths, IsWithinFourUlpInFloat64) {
  const char* given = std::getenv("LAZULI_TEST_FLOAT_STEP");
  const int samples = 100'000'000 / (given != nullptr ? std::max(std::stoi(given), 10) : 1021);
  const InlineFunction function = GetParam();
  std::mt19937_64 bits(1);
  std::uniform_real_distribution<double> unit(-1, 1);
  Doubles inputs{0.0, -0.0, 1, -1, kInf, -kInf, kNan, 0x1p-1074, -0x1p-1022};
  for (int i = 0; i < samples; ++i) {
    inputs.insert(inputs.end(), {std::bit_cast<double>(bits()), function.range * unit(bits),
                                 std::ldexp(function.range * unit(bits), -(i % 40)),
                                 i * std::numbers::pi / 2, 1 - std::ldexp(unit(bits), -(i % 53))});
  }
  const Doubles results = function.ours(array(inputs)).to_vector<double>();
  long double worst = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const long double exact = function.more_exact(inputs[i]);
    const auto rounded = static_cast<double>(exact);
    if (std::bit_cast<std::uint64_t>(rounded) == std::bit_cast<std::uint64_t>(results[i]) ||
        (std::isnan(rounded) && std::isnan(results[i])))
      continue;
    ASSERT_EQ(std::signbit(results[i]), std::signbit(rounded)) << "at " << inputs[i];
    const long double ulp = std::ldexp(1.0L, std::max(std::ilogb(exact), -1022) - 52);
    const long double error = std::abs(results[i] - exact) / ulp;
    ASSERT_LE(error, 4) << "at " << inputs[i];
    worst = std::max(worst, error);
  }
  std::cout << "at most " << worst << " ulp\n";
}

template <class T>
void expect_hypot_within_one_ulp() {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> edges{0,
                             -1,
                             Limits::denorm_min(),
                             Limits::min(),
                             Limits::max(),
                             -Limits::infinity(),
                             Limits::quiet_NaN()};
  std::vector<T> a, b;
  for (const T x : edges) {
    a.insert(a.end(), edges.size(), x);
    b.insert(b.end(), edges.begin(), edges.end());
  }
  std::mt19937_64 bits(1);
  std::uniform_real_distribution<T> unit(-1, 1);
  for (int i = 0; i < 100'000; ++i) {
    const int scale = Limits::max_exponent - i % (2 * Limits::max_exponent + Limits::digits);
    a.push_back(std::ldexp(unit(bits), scale - i % 31));
    b.push_back(std::ldexp(unit(bits), scale - i % 29));
  }
  const std::vector<T> results = hypot(array(a), array(b)).template to_vector<T>();
  for (std::size_t i = 0; i < a.size(); ++i) {
    const long double exact = std::hypotl(a[i], b[i]);
    if (static_cast<T>(exact) == results[i] || (std::isnan(exact) && std::isnan(results[i])))
      continue;
    const int exponent = std::max(std::ilogb(exact) + 1, Limits::min_exponent) - Limits::digits;
    ASSERT_LE(std::abs(results[i] - exact), std::ldexp(1.0L, exponent)) << a[i] << ' ' << b[i];
  }
}

TEST(InlineHypot, IsWithinOneUlpAtEveryScale) {
  expect_hypot_within_one_ulp<float>();
  expect_hypot_within_one_ulp<double>();
}

}  // namespace
}  // namespace lazuli::testing
