// Floats that are made from numbers, integers and bools bring no float32 rounding into float64
// work.
#include <cmath>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class WeakFloats : public OnEveryDevice {
 protected:
  // What float64 work sees of the array.
  [[nodiscard]] NDArray widened(const NDArray& x) const { return one_ * x; }
  [[nodiscard]] bool is_rounded(const NDArray& x) const {
    return all(widened(x) == x.astype(DType::Float32).astype(DType::Float64)).item<bool>();
  }

  const NDArray one_ = evaluated(ones({}, DType::Float64));
  const NDArray mask_ = array({true, false, true});
  const NDArray counts_ = array({1, 2, 3});
};

constexpr Tolerance kFloat64{.relative = 1e-14};

TEST_P(WeakFloats, ReportFloat32AndHaveFloat64sPrecision) {
  const std::vector<std::pair<NDArray, Doubles>> cases{
      {sqrt(2.0), {std::sqrt(2.0)}},
      {exp(-0.1) / 3, {std::exp(-0.1) / 3}},
      {mask_ * 0.1, {0.1, 0, 0.1}},
      {where(mask_, 0.1, 0.2), {0.1, 0.2, 0.1}},
      {1 / counts_, {1, 0.5, 1.0 / 3}},
      {log(counts_), {0, std::log(2.0), std::log(3.0)}},
      {clip(counts_ * 0.1, 0.15, 0.25), {0.15, 0.2, 0.25}},
      {sigmoid(counts_(0)), {1 / (1 + std::exp(-1.0))}},
      {arange(3) * 0.1, {0, 0.1, 0.2}},
      {arange(0.1, 0.35, 0.1), {0.1, 0.2, 0.3}},
      {linspace(0, 1, 4), {0, 1.0 / 3, 2.0 / 3, 1}},
      {mean(mask_), {2.0 / 3}},
      {mean(counts_ * 0.1), {0.2}},
      {transpose(reshape(counts_ * 0.1, {1, 3})), {0.1, 0.2, 0.3}},
      {flip(counts_ * 0.1)(Slice{0, 2}), {0.3, 0.2}},
      {broadcast_to(sqrt(2.0), {2}), {std::sqrt(2.0), std::sqrt(2.0)}},
      {stop_gradient(counts_ * 0.1), {0.1, 0.2, 0.3}},
      {copy(counts_ * 0.1), {0.1, 0.2, 0.3}}};
  for (const auto& [x, expected] : cases) {
    EXPECT_EQ(x.dtype(), DType::Float32);
    EXPECT_TRUE(holds(widened(x), expected, kFloat64));
    EXPECT_TRUE(holds(x.astype(DType::Float64), expected, kFloat64));
  }
}

TEST_P(WeakFloats, StayPreciseOnceTheyAreRead) {
  NDArray x = mask_ * 0.1;
  EXPECT_EQ(x.to_vector<float>(), (Floats{0.1F, 0, 0.1F}));
  EXPECT_TRUE(holds(widened(x), {0.1, 0, 0.1}));
  double expected = 0.1;
  for (int i = 0; i < 3000; ++i) {  // Past the depth at which recording evaluates.
    x = x + 0.1;
    expected += 0.1;
    if (i % 700 == 0) eval(x);
  }
  EXPECT_TRUE(holds(widened(x)(0), {expected}, kFloat64));
}

TEST_P(WeakFloats, ArePreciseInEveryOpThatMeetsFloat64) {
  const NDArray weak = counts_ * 0.1, wide = evaluated(ones({3}, DType::Float64));
  const Doubles values{0.1, 0.2, 0.3};
  EXPECT_TRUE(holds(matmul(wide, weak), {0.6}, kFloat64));
  EXPECT_TRUE(holds(einsum("i,i->i", {wide, weak}), values, kFloat64));
  EXPECT_TRUE(holds(concatenate({weak, wide(Slice{0, 0})}), values, kFloat64));
  EXPECT_TRUE(holds(stack({weak, wide})(0), values, kFloat64));
  EXPECT_TRUE(holds(wide.at(Slice{}).set(weak), values, kFloat64));
  EXPECT_TRUE(holds(scatter(wide, arange(3), weak, 0), values, kFloat64));
  EXPECT_TRUE(holds(where(wide > 0, weak, wide), values, kFloat64));
  EXPECT_TRUE(holds(full({3}, sqrt(2.0), DType::Float64)(0), {std::sqrt(2.0)}, kFloat64));
  EXPECT_TRUE(holds(wide * 0.1 == weak(0), {1, 1, 1}));
}

TEST_P(WeakFloats, OtherOpsAndGivenTypesMakeThemPlain) {
  const NDArray weak = counts_ * 0.1;
  EXPECT_FALSE(is_rounded(weak));
  for (const NDArray& x : {weak.astype(DType::Float32), weak * ones({3}), sum(weak), cumsum(weak),
                           linspace(0, 1, 4, DType::Float32), concatenate({weak, weak})}) {
    EXPECT_EQ(x.dtype(), DType::Float32);
    EXPECT_TRUE(is_rounded(x));
  }
}

TEST_P(WeakFloats, CompilingChangesNoAnswer) {
  const auto scaled = [](const NDArray& x, const NDArrayOrScalar& s) { return x * sqrt(s); };
  const auto spread = [](const NDArrayOrScalar& s) { return broadcast_to(1 - s, {2}); };
  const auto tenths = [](const NDArray& n) { return n * 0.1; };
  const auto wide = [&](const NDArray& x) { return widened(x); };
  EXPECT_TRUE(matches(compile(scaled)(one_, 2.0), scaled(one_, 2.0)));
  EXPECT_EQ(compile(spread)(0.1).dtype(), DType::Float32);
  EXPECT_TRUE(holds(widened(compile(spread)(0.1)), {0.9, 0.9}));
  EXPECT_TRUE(matches(widened(compile(tenths)(counts_)), widened(tenths(counts_))));
  const auto compiled = compile(wide);
  EXPECT_TRUE(holds(compiled(mask_ * 0.1), {0.1, 0, 0.1}));
  EXPECT_TRUE(holds(compiled(array({0.1F, 0.0F, 0.1F})), {0.1F, 0, 0.1F}));
  const auto exceeds = [](const NDArrayOrScalar& s) { return stack({s > 0.1, 2 * s > 0.2}); };
  EXPECT_TRUE(holds(exceeds(0.1 + 1e-12), {1, 1}));
  EXPECT_TRUE(holds(compile(exceeds)(0.1 + 1e-12), {1, 1}));
}

TEST_P(WeakFloats, AResultIsStoredOnlyAsFloat32WhereItsInputsAreSmallOrHeld) {
  const NDArray data = evaluated((arange(1 << 20) % 256).astype(DType::UInt8));
  const auto scaled = [](const NDArray& x, const NDArrayOrScalar& top) { return x / top; };
  const auto compiled = compile(scaled);
  const auto expect_lean = [&](const std::function<NDArray()>& work) {
    const ResourceScope scope;
    const NDArray y = evaluated(work());
    EXPECT_EQ(scope.live_bytes(), 4U * y.size());
    EXPECT_TRUE(holds(y(1).astype(DType::Float64), {1.0 / 255}, kFloat64));
  };
  expect_lean([&] { return compiled(data, 255.0); });
  expect_lean([&] { return scaled(data(Slice{0, 4096}), 255.0); });
}

TEST(WeakFloatsOnTheCpu, ACompiledResultDoesNotFollowBorrowedMemory) {
  std::vector<std::uint8_t> pixels(4, 1);
  const NDArray y = compile([](const NDArray& x) { return x * 0.1; })(borrow(pixels.data(), {4}));
  pixels.assign(4, 2);
  EXPECT_EQ(y.to_vector<double>(), Doubles(4, 0.1));
}

TEST_P(WeakFloats, PassThroughTransforms) {
  const auto wide = [&](const NDArray& x) { return widened(x); };
  const auto tenths = [](const NDArray& n) { return n * 0.1; };
  const NDArray weak = mask_ * 0.1;
  EXPECT_TRUE(holds(vmap(wide)(weak), {0.1, 0, 0.1}));
  EXPECT_TRUE(holds(widened(vmap(tenths)(mask_)), {0.1, 0, 0.1}));

  // One term reaches the argument through each of its forms.
  const auto loss = [&](const NDArray& x) { return sum(square(widened(x))) + sum(x * ones({3})); };
  const auto [value, slope] = value_and_grad(loss)(weak);
  EXPECT_TRUE(matches(value, loss(weak), kFloat64));
  EXPECT_EQ(slope.dtype(), DType::Float32);
  EXPECT_TRUE(holds(slope, {1.2, 1, 1.2}, {.relative = 1e-6}));
  EXPECT_TRUE(holds(jvp(loss, weak, ones({3})).second, {3.4}, {.relative = 1e-6}));
  EXPECT_TRUE(holds(vjp(wide, widened(weak), weak).second, {0.1, 0, 0.1}));

  const auto doubled =
      custom_vjp(wide, [](const NDArray&, const NDArray&, const NDArray& g) { return 2 * g; });
  const auto [result, pulled] = vjp(doubled, weak, ones({3}));
  EXPECT_TRUE(holds(result, {0.1, 0, 0.1}));
  EXPECT_TRUE(holds(pulled, {2, 2, 2}));
}

TEST_P(WeakFloats, Float32WorkComputesNothingInFloat64) {
  const NDArray x = placeholder("x", {3}), keep = placeholder("keep", {3}, DType::Bool);
  const std::string text = Graph({x, keep}, {x * (keep * 0.1) + sqrt(2.0) * arange(3)}).text();
  EXPECT_TRUE(has(text, "float32"));
  EXPECT_EQ(count(text, "float64"), 0) << text;
}

RUN_ON_EVERY_DEVICE(WeakFloats);

}  // namespace
}  // namespace lazuli::testing
