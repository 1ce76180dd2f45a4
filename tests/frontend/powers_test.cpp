// Powers by small constants, which are multiplications.
#include <cmath>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class SmallPowers : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(SmallPowers);

TEST_P(SmallPowers, HaveTheSpecialValuesAndNearlyTheAccuracyOfPow) {
  const Doubles bases{0.0, -0.0, kInf, -kInf, kNan, 1,     -1,
                      0.3, -0.7, 1.9,  77.7,  2e19, 1e-20, -3e-7};
  Comparisons comparisons;
  for (const auto& [dtype, unit, tiny] :
       {std::tuple(DType::Float32, 0x1p-23, 3e-45), std::tuple(DType::Float64, 0x1p-52, 1e-323)}) {
    for (const double exponent :
         {-16.0, -3.0, -2.0, -1.5, -1.0, -0.5, 0.5, 1.0, 2.5, 3.0, 6.0, 15.5}) {
      const auto raised = [=](const auto& v) { return power(v[0], exponent); };
      comparisons.add(raised, {tiled(dtype, bases)}, {unit * (std::abs(exponent) / 2 + 1), tiny});
    }
  }
  EXPECT_TRUE(holds(power(of(DType::Float32, {-0.0, -kInf}), 0.5), {0.0, kInf}));
  EXPECT_TRUE(holds(power(of(DType::Int8, {3, -2, 5}), 5), {-13, -32, 53}));
}

TEST_P(SmallPowers, CallNoFunctionAndNeitherDoTheirDerivatives) {
  const NDArray x = tiled(DType::Float32, {0, 4});
  const auto slope = grad([](const NDArray& v) { return sum(power(v, 1.5) + power(v, 3)); });
  EXPECT_TRUE(holds_tiled(slope(x), {0, 51}));
  EXPECT_FALSE(has(explain(Graph::of({slope(x), power(x, -6)})).text(), "= pow "));
  EXPECT_TRUE(has(explain(Graph::of({power(x, 0.3)})).text(), "= pow "));
}

}  // namespace
}  // namespace lazuli::testing
