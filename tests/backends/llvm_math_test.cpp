// The functions that the LLVM backend inlines.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <iostream>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Unary = NDArray (*)(const NDArrayOrScalar&);

struct InlineFunction {
  const char* name;
  Unary ours;
  double (*exact)(double);
};

class InlineMaths : public ::testing::TestWithParam<InlineFunction> {};
INSTANTIATE_TEST_SUITE_P(
    , InlineMaths,
    ::testing::Values(InlineFunction{"exp", exp, std::exp}, InlineFunction{"log", log, std::log},
                      InlineFunction{"tanh", tanh, std::tanh}, InlineFunction{"sin", sin, std::sin},
                      InlineFunction{"cos", cos, std::cos}, InlineFunction{"erf", erf, std::erf}),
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

}  // namespace
}  // namespace lazuli::testing
