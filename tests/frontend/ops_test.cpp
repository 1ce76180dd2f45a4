// What each op means, against values from NumPy and from docs/numerics.md.
#include <cmath>
#include <numbers>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Ops : public OnEveryDevice {
 protected:
  static NDArray ints(const Doubles& values) { return of(DType::Int32, values); }
  static NDArray reals(const Doubles& values) { return of(DType::Float32, values); }
  static NDArray counting(const Shape& shape) { return reshape(arange(ones(shape).size()), shape); }
};
RUN_ON_EVERY_DEVICE(Ops);

constexpr Tolerance kClose{1e-6, 1e-7};

TEST_P(Ops, Creation) {
  EXPECT_TRUE(matches(array({{1, 2}, {3, 4}}), array({1, 2, 3, 4}, {2, 2})));
  EXPECT_EQ(array(1.0).dtype(), DType::Float64);
  EXPECT_EQ(array(Floats{1}, {}).ndim(), 0);
  EXPECT_EQ(array(std::vector{true, false}).to_vector<bool>(), (std::vector{true, false}));
  EXPECT_TRUE(matches(arange(5, -2, -3), array(Longs{5, 2, -1})));
  EXPECT_TRUE(matches(arange(0, 1, 0.25), reals({0, 0.25, 0.5, 0.75})));
  EXPECT_EQ(arange(3, 1).shape(), Shape{0});
  EXPECT_TRUE(holds(linspace(0, 1, 5), {0, 0.25, 0.5, 0.75, 1}));
  EXPECT_TRUE(holds(linspace(3, 9, 1), {3}));
  EXPECT_TRUE(holds(eye(2), {1, 0, 0, 1}));
  EXPECT_TRUE(matches(full_like(ints({1, 2}), 7), ints({7, 7})));
  EXPECT_TRUE(holds(full({2, 2}, reals({1, 2})), {1, 2, 1, 2}));
  EXPECT_EQ(full({}, true).dtype(), DType::Bool);
}

TEST_P(Ops, DivisionFollowsNumPy) {
  const NDArray a = ints({7, -7, 7, -7, 5});
  const NDArray b = ints({2, 2, -2, -2, 0});
  EXPECT_TRUE(holds(floor_divide(a, b), {3, -4, -4, 3, 0}));
  EXPECT_TRUE(holds(a % b, {1, 1, -1, -1, 0}));
  EXPECT_TRUE(holds(fmod(a, b), {1, -1, 1, -1, 0}));
  EXPECT_TRUE(matches(a / b, reals({3.5, -3.5, -3.5, 3.5, kInf})));
  EXPECT_TRUE(
      holds(floor_divide(of(DType::Float64, {1, -1, 1}), of(DType::Float64, {0.1, kInf, 0})),
            {9, -1, kInf}));
  EXPECT_TRUE(holds(reals({-5.5, 4, 1}) % reals({2, -2, 0}), {0.5, -0.0, kNan}));
}

TEST_P(Ops, PowersAndShifts) {
  EXPECT_TRUE(holds(power(ints({2, -3, 2, -1, 0, 2}), ints({10, 3, -1, -3, 0, 32})),
                    {1024, -27, 0, -1, 1, 0}));
  EXPECT_TRUE(matches(power(ints({3}), 2.0), reals({9})));
  EXPECT_TRUE(holds(ints({1, 1, 1}) << ints({4, 32, -1}), {16, 0, 0}));
  EXPECT_TRUE(holds(ints({-8, -8, 8}) >> ints({1, 40, 40}), {-4, -1, 0}));
}

TEST_P(Ops, CastsToIntegersTruncateAndSaturate) {
  const NDArray x = reals({-1.9, 1.9, 300, -300, kNan, kInf});
  EXPECT_TRUE(holds(x.astype(DType::Int8), {-1, 1, 127, -128, 0, 127}));
  EXPECT_EQ(x.to_vector<std::uint8_t>(), (std::vector<std::uint8_t>{0, 1, 255, 0, 0, 255}));
  EXPECT_TRUE(holds(ints({257, -1}).astype(DType::UInt8), {1, 255}));
  EXPECT_TRUE(holds(reals({0, 0.1, kNan}).astype(DType::Bool), {0, 1, 1}));
}

TEST_P(Ops, NanPropagates) {
  const NDArray x = reals({kNan, -1, 5});
  EXPECT_TRUE(holds(relu(x), {kNan, 0, 5}));
  EXPECT_TRUE(holds(clip(x, 0, 1), {kNan, 0, 1}));
  EXPECT_TRUE(holds(minimum(0, x), {kNan, -1, 0}));
  EXPECT_TRUE(holds(sign(x), {kNan, -1, 1}));
  EXPECT_TRUE(holds(min(x), {kNan}));
}

TEST_P(Ops, PredicatesAndLogic) {
  const NDArray x = reals({-0.0, 2, kInf, kNan});
  EXPECT_TRUE(holds(isfinite(x), {1, 1, 0, 0}));
  EXPECT_TRUE(holds(signbit(x), {1, 0, 0, 0}));
  EXPECT_TRUE(holds(x && ints({1, 0, 3, 4}), {0, 0, 1, 1}));
  EXPECT_TRUE(holds(logical_xor(!x, true), {0, 1, 1, 1}));
  EXPECT_TRUE(holds((x > 0) + (x > 1), {0, 1, 1, 0}));
  EXPECT_TRUE(holds(isclose(x, x + 1e-7), {0, 1, 1, 0}));
  EXPECT_TRUE(allclose(x, x, 0, 0, true));
  EXPECT_FALSE(array_equal(ones({2}), ones({1, 2})));
}

TEST_P(Ops, Functions) {
  EXPECT_TRUE(holds(round(reals({0.5, 1.5, -2.5})), {0, 2, -2}));
  EXPECT_TRUE(holds(gelu(reals({1, -1})), {0.841344746, -0.158655254}, kClose));
  EXPECT_TRUE(holds(silu(reals({1, -200})), {0.731058579, 0}, kClose));
  EXPECT_TRUE(holds(sigmoid(reals({0, -kInf, kInf})), {0.5, 0, 1}));
  EXPECT_TRUE(holds(arctan2(ints({1}), -1), {0.75 * std::numbers::pi}, kClose));
  EXPECT_TRUE(
      holds(logaddexp(reals({1000, -kInf}), reals({1000, -kInf})), {1000.693147, -kInf}, kClose));
  EXPECT_TRUE(holds(rsqrt(ints({4})), {0.5}));
}

TEST_P(Ops, Reductions) {
  const NDArray x = counting({2, 3, 2});
  EXPECT_TRUE(matches(sum(x, {0, -1}), array(Longs{14, 22, 30})));
  EXPECT_TRUE(matches(sum(x, {}), x));
  EXPECT_EQ(max(x, all_axes, keepdims).shape(), (Shape{1, 1, 1}));
  EXPECT_TRUE(holds(prod(x + 1, {1, 2}), {720, 665280}));
  EXPECT_TRUE(matches(mean(x, {1, 2}), reals({2.5, 8.5})));
  EXPECT_TRUE(holds(var(reals({1, 2, 3, 6}), 0, KeepDims::No, 1), {14.0 / 3}, kClose));
  EXPECT_TRUE(holds(stddev(ints({1, 5})), {2}));
  EXPECT_TRUE(holds(argmax(x % 5, {0, 2}), {3, 3, 0}));
  EXPECT_TRUE(holds(argmin(ints({3, 1, 1, 2, 9})), {1}));
  EXPECT_TRUE(holds(any(x > 10, {1, 2}), {0, 1}));
  EXPECT_TRUE(holds(all(x, {1, 2}), {0, 1}));
  EXPECT_EQ(sum(x > 0).dtype(), DType::Int64);
  EXPECT_EQ(sum(x.astype(DType::UInt8)).dtype(), DType::UInt64);
}

TEST_P(Ops, ReductionsOfNothing) {
  const NDArray none = zeros({0});
  EXPECT_TRUE(holds(sum(none), {0}));
  EXPECT_TRUE(holds(prod(none), {1}));
  EXPECT_TRUE(holds(mean(none), {kNan}));
  EXPECT_TRUE(holds(all(none), {1}));
  EXPECT_TRUE(holds(any(none), {0}));
  EXPECT_EQ(evaluated(softmax(none)).shape(), Shape{0});
}

TEST_P(Ops, SlicesFollowNumPy) {
  const NDArray x = arange(6);
  EXPECT_TRUE(holds(x(Slice{-2, 100}), {4, 5}));
  EXPECT_TRUE(holds(x(Slice{4, 0, -2}), {4, 2}));
  EXPECT_TRUE(holds(x(Slice{100, -100, -4}), {5, 1}));
  EXPECT_TRUE(holds(x(Slice{3, 3}), {}));
  EXPECT_TRUE(holds(x(Slice{.step = INT64_MIN}), {5}));
  EXPECT_EQ(counting({2, 3, 4})(newaxis, ellipsis, -1).shape(), (Shape{1, 2, 3}));
  EXPECT_TRUE(holds(x.at(Slice{.step = -2}).set(reals({7.9, 8, 9})), {0, 9, 2, 8, 4, 7}));
  EXPECT_TRUE(holds(x, {0, 1, 2, 3, 4, 5}));
}

TEST_P(Ops, Rearranging) {
  const NDArray x = counting({2, 3});
  EXPECT_EQ(expand_dims(x, {0, -1}).shape(), (Shape{1, 2, 3, 1}));
  EXPECT_EQ(squeeze(ones({1, 2, 1})).shape(), Shape{2});
  EXPECT_EQ(reshape(x, {-1, 2}).shape(), (Shape{3, 2}));
  EXPECT_TRUE(matches(concatenate({x, ones({2, 0}), full({2, 1}, 0.5)}, -1),
                      reshape(reals({0, 1, 2, 0.5, 3, 4, 5, 0.5}), {2, 4})));
  EXPECT_TRUE(matches(take(x, array({{-1}, {0}}), 1), array(Longs{2, 0, 5, 3}, {2, 2, 1})));
  EXPECT_TRUE(holds(take(x, array(4)), {4}));
}

TEST_P(Ops, MatmulFollowsNumPy) {
  const NDArray m = counting({2, 3});
  EXPECT_TRUE(matches(matmul(arange(3), arange(3)), array(std::int64_t{5})));
  EXPECT_TRUE(matches(matmul(m, arange(3)), array(Longs{5, 14})));
  EXPECT_TRUE(matches(matmul(arange(2), m), array(Longs{3, 4, 5})));
  EXPECT_EQ(matmul(ones({5, 1, 2, 3}), ones({4, 3, 7})).shape(), (Shape{5, 4, 2, 7}));
  EXPECT_TRUE(matches(matmul(m > 3, transpose(m) > 3), array({{false, false}, {false, true}})));
}

TEST_P(Ops, Normalisations) {
  const NDArray x = reals({1, 2, 3});
  EXPECT_TRUE(holds(softmax(x + 1000), {0.0900305732, 0.244728471, 0.665240956}, kClose));
  EXPECT_TRUE(holds(log_softmax(x * 200), {-400, -200, 0}, kClose));
  EXPECT_TRUE(holds(layer_norm(x, 2, x, 0), {1 - std::sqrt(6), 2, 3 + std::sqrt(6)}, kClose));
  EXPECT_TRUE(holds(rms_norm(reals({3, -3}), reals({1, 2}), 0), {1, -2}, kClose));
  // In float16 the squares would overflow.
  EXPECT_TRUE(matches(rms_norm(of(DType::Float16, {1000, -1000})), of(DType::Float16, {1, -1})));
}

TEST_P(Ops, RandomBitsAreThreefry) {
  // Key 0 and counter 0 give 0x6b200159, 0x99ba4efe in the algorithm's known-answer tests.
  EXPECT_TRUE(
      holds(random::uniform(0, {}, 0, 1, DType::Float64), {(0x99ba4efe6b200159 >> 11) * 0x1p-53}));
}

TEST_P(Ops, DrawsDependOnlyOnTheKeyAndThePosition) {
  EXPECT_TRUE(matches(random::uniform(5, {100})(Slice{.stop = 12}),
                      reshape(random::uniform(array(5), {3, 4}), {12})));
  EXPECT_FALSE(any(random::normal(5, {100}) == random::normal(6, {100})).item<bool>());
  EXPECT_TRUE(agrees_with_reference([](const auto&) { return random::normal(-1, {100}); }, {},
                                    {1e-5, 1e-6}));
}

TEST(Random, HasTheRightMoments) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16}) {
    const NDArray z = random::normal(1, {1 << 20, 2}, array({0, 10}), array({1, 3}), dtype)
                          .astype(DType::Float64);
    EXPECT_TRUE(holds(mean(z, 0), {0, 10}, {0, 0.015}));
    EXPECT_TRUE(holds(stddev(z, 0), {1, 3}, {0.005}));
    EXPECT_TRUE(holds(mean(abs(z(Slice{}, 0)) > 2), {0.0455}, {0.03}));
    const NDArray u = random::uniform(1, {1 << 20}, 2, 4, dtype).astype(DType::Float64);
    EXPECT_TRUE(all((u >= 2) & (u < 4)).item<bool>());
    EXPECT_TRUE(holds(var(u), {1.0 / 3}, {0.005}));
    EXPECT_TRUE(holds(mean((u - 3) * square(random::normal(1, {1 << 20}))), {0}, {0, 0.01}));
  }
}

}  // namespace
}  // namespace lazuli::testing
