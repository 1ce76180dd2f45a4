// Derivatives at zeros, ties, infinities and NaN, and where a part of a formula would overflow.
#include <cmath>
#include <numbers>

#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

using Unary = std::function<NDArray(const NDArray&)>;

constexpr Tolerance kRounding{1e-5, 0, true};

Unary slope(const Unary& function) {
  return grad([function](const NDArray& x) { return sum(function(x)); });
}

NDArray floats(const Doubles& values) { return of(DType::Float32, values); }

// `head`, and then so many factors that their product overflows the type.
NDArray before_overflow(const Doubles& head, DType dtype, double factor = 4) {
  return evaluated(concatenate({of(dtype, head), full({600}, factor, dtype)}));
}

class EdgeValues : public OnEveryDevice {};
RUN_ON_EVERY_DEVICE(EdgeValues);

TEST_P(EdgeValues, ElementwiseExtremesPassOnTheCotangentOfANaN) {
  const NDArray x = floats({1, kNan, -2});
  for (const Unary& positive_part : std::vector<Unary>{
           [](const NDArray& v) { return relu(v); }, [](const NDArray& v) { return maximum(v, 0); },
           [](const NDArray& v) { return maximum(0, v); },
           [](const NDArray& v) { return -minimum(-v, 0); },
           [](const NDArray& v) { return clip(v, 0, 5); }}) {
    const Unary loss = [&](const NDArray& v) { return square(positive_part(v)); };
    EXPECT_TRUE(holds(slope(loss)(x), {2, kNan, 0}, kRounding));
    EXPECT_TRUE(holds(jvp(loss, x, ones({3})).second, {2, kNan, 0}, kRounding));
    const Unary masked = [&](const NDArray& v) { return where(isnan(v), 0, positive_part(v)); };
    EXPECT_TRUE(holds(slope(masked)(x), {1, 0, 0}, kRounding));
  }
}

TEST_P(EdgeValues, ANaNSpoilsTheGradientOfItsOwnReductionOnly) {
  const NDArray x = floats({1, kNan, 3, 2});
  const auto scattered = [](Combine combine, double start) {
    return [=](const NDArray& v) {
      return scatter(full({2}, start), array({0, 0, 1, 1}), v, 0, combine);
    };
  };
  for (const Unary& largest :
       std::vector<Unary>{[](const NDArray& v) { return max(reshape(v, {2, 2}), 1); },
                          [](const NDArray& v) { return min(reshape(-v, {2, 2}), 1) * -1; },
                          [](const NDArray& v) { return max_pool(reshape(v, {1, 1, 4}), {2}); },
                          scattered(Combine::Max, 0)}) {
    EXPECT_TRUE(holds(slope(largest)(x), {kNan, kNan, 1, 0}, kRounding));
  }
  EXPECT_TRUE(holds(slope(scattered(Combine::Min, 9))(x), {kNan, kNan, 0, 1}, kRounding));
  const Unary of_base = [](const NDArray& v) {
    return square(scatter(v, array({0, 2}), floats({kNan, 3}), 0, Combine::Max));
  };
  EXPECT_TRUE(holds(slope(of_base)(x), {kNan, kNan, 3, 4}, kRounding));
}

TEST_P(EdgeValues, TheDeviationOfEqualValuesIsFlat) {
  const Unary rows = [](const NDArray& v) { return stddev(reshape(v, {2, 2}), 1); };
  const NDArray x = floats({2, 2, 1, 5});
  EXPECT_TRUE(holds(rows(x), {0, 2}));
  EXPECT_TRUE(holds(slope(rows)(x), {0, 0, -0.5, 0.5}, kRounding));
  EXPECT_TRUE(holds(jvp(rows, x, floats({1, 0, 0, 1})).second, {0, 0.5}, kRounding));
  EXPECT_TRUE(
      holds(jvp(slope(rows), x, floats({1, 0, 0, 0})).second, {0, 0, 0, 0}, {0, 1e-7, true}));
  const Unary whole = [](const NDArray& v) { return stddev(v); };
  for (const double value : {0.1, 1.7, 1e10})  // Their means are rounded.
    EXPECT_TRUE(holds(slope(whole)(full({7}, value)), Doubles(7, 0), {0, 1e-6, true}));
}

TEST_P(EdgeValues, CumprodIgnoresWhatWouldOverflowAfterAZero) {
  const Unary running = [](const NDArray& v) { return cumprod(v); };
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const NDArray x = before_overflow({2, 3, 0}, dtype);
    EXPECT_TRUE(holds(slope(running)(x)(Slice{0, 5}), {4, 2, kInf, 0, 0}, kRounding));
    EXPECT_TRUE(holds(slope(running)(x.at(-1).set(0).at(4).set(0))(Slice{0, 5}), {4, 2, 30, 0, 0},
                      kRounding));
    const NDArray alternating = slope(running)(before_overflow({2, 3, 0}, dtype, -4));
    EXPECT_TRUE(holds(alternating(Slice{0, 2}), {4, 2}, kRounding));
    const Unary fourth = [](const NDArray& v) { return cumprod(v)(3); };
    EXPECT_TRUE(holds(slope(fourth)(x)(Slice{0, 5}), {0, 0, 24, 0, 0}, kRounding));
    EXPECT_TRUE(holds(sum(jvp(running, x, zeros_like(x).at(0).set(1)).second), {4}, kRounding));
  }
}

TEST_P(EdgeValues, CumprodSpansTheWholeRangeOfItsType) {
  const Unary running = [](const NDArray& v) { return cumprod(v); };
  EXPECT_TRUE(holds(slope(running)(floats({1e-30, 1e-5, 1e20, 1e20, 1e20}))(Slice{1, 5}),
                    {1e30, 1e5, 1e5, 1e5}, kRounding));
  EXPECT_TRUE(holds(slope(running)(array({1e-300, 1e-5, 1e200, 1e200, 1e200}))(Slice{1, 5}),
                    {1e300, 1e95, 1e95, 1e95}, kRounding));
  EXPECT_TRUE(holds(slope(running)(floats({1e-30, 1e-30, 5})), {1, 6e-30, 0}, kRounding));
  EXPECT_TRUE(isnan(slope(running)(floats({2, 0, kNan}))(0)).item<bool>());
}

TEST_P(EdgeValues, AProductOfSomeFactorsMayOverflow) {
  const Unary reduced = [](const NDArray& v) { return prod(v); };
  const Unary scattered = [](const NDArray& v) {
    return scatter(v(Slice{0, 1}), zeros({v.size() - 1}, DType::Int64), v(Slice{.start = 1}), 0,
                   Combine::Multiply);
  };
  for (const Unary& product : {reduced, scattered}) {
    const NDArray x = before_overflow({2, 3, 0}, DType::Float32);
    EXPECT_TRUE(holds(slope(product)(x)(Slice{0, 5}), {0, 0, kInf, 0, 0}, kRounding));
    EXPECT_TRUE(holds(sum(abs(slope(product)(x.at(-1).set(0)))), {0}, kRounding));
    EXPECT_TRUE(holds(slope(product)(floats({2, kInf, 3})), {kInf, 6, kInf}, kRounding));
  }
  EXPECT_TRUE(holds(slope(scattered)(floats({1e-30, 1e-5, 1e25, 1e25}))(Slice{1, 4}),
                    {1e20, 1e-10, 1e-10}, kRounding));
}

TEST_P(EdgeValues, ProductsHaveExactSecondDerivativesAtZeros) {
  const Unary scattered = [](const NDArray& v) {
    return scatter(v(Slice{0, 1}), array({0, -1, 0}), v(Slice{.start = 1}), 0, Combine::Multiply);
  };
  for (const Unary& product :
       std::vector<Unary>{scattered, [](const NDArray& v) { return prod(v); },
                          [](const NDArray& v) { return cumprod(v)(-1); }}) {
    const Unary row = slope([&](const NDArray& v) { return slope(product)(v)(1); });
    EXPECT_TRUE(holds(row(floats({2, 0, 3, 5})), {15, 0, 10, 6}, kRounding));
    EXPECT_TRUE(holds(row(floats({2, 3, 0, 5})), {0, 0, 10, 0}, kRounding));
    EXPECT_TRUE(holds(row(floats({2, 0, 0, 5})), {0, 0, 10, 0}, kRounding));
  }
}

TEST_P(EdgeValues, RepeatedIndicesFindEachOtherInALongAxis) {
  const NDArray updates = floats({2, 7, 3, 7, 5});
  const auto of_updates = [&](Combine combine) {
    return slope([=](const NDArray& v) {
      return scatter(ones({1000}), array({999, 4, -1, 4, 0}), v, 0, combine);
    })(updates);
  };
  EXPECT_TRUE(holds(of_updates(Combine::Replace), {0, 0, 1, 1, 1}, kRounding));
  EXPECT_TRUE(holds(of_updates(Combine::Max), {0, 0.5, 1, 0.5, 1}, kRounding));
  EXPECT_TRUE(holds(of_updates(Combine::Multiply), {3, 7, 2, 7, 1}, kRounding));
}

TEST_P(EdgeValues, TheEndsOfADomainHaveInfiniteCurvature) {
  const auto curvature = [](const Unary& f, const Doubles& x) {
    return slope(slope(f))(floats(x));
  };
  EXPECT_TRUE(holds(curvature([](const NDArray& v) { return arcsin(v); }, {1, -1}), {kInf, -kInf}));
  EXPECT_TRUE(holds(curvature([](const NDArray& v) { return arccos(v); }, {1, -1}), {-kInf, kInf}));
  EXPECT_TRUE(holds(curvature([](const NDArray& v) { return arccosh(v); }, {1}), {-kInf}));
}

TEST_P(EdgeValues, TheSignIsFlatAtNaNToo) {
  const Unary of_sign = [](const NDArray& v) { return sign(v); };
  EXPECT_TRUE(holds(slope(of_sign)(floats({-1, 0, kNan})), {0, 0, 0}, kRounding));
}

TEST_P(EdgeValues, AZerothPowerIsFlatEverywhere) {
  EXPECT_TRUE(
      holds(slope([](const NDArray& v) { return power(v, 0); })(floats({0, 1e-42, kInf, kNan})),
            {0, 0, 0, 0}, kRounding));
}

TEST_P(EdgeValues, TheSlopeOfGeluKeepsItsNegativeTail) {
  const Doubles points{1, 0, -1.5, -2.5, -4, -5.5, -8, -12};
  Doubles first, second;
  for (const double x : points) {
    const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
    first.push_back(std::erfc(-x / std::numbers::sqrt2) / 2 + x * density);
    second.push_back((2 - x * x) * density);
  }
  const Unary activation = [](const NDArray& v) { return gelu(v); };
  for (const auto& [dtype, error] : {std::pair(DType::Float32, 2e-5), {DType::Float64, 1e-13}}) {
    EXPECT_TRUE(holds(slope(activation)(of(dtype, points)), first, {error}));
    EXPECT_TRUE(holds(slope(slope(activation))(of(dtype, points)), second, {error}));
  }
}

}  // namespace
}  // namespace lazuli::testing
