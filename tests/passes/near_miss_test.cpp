// Programs that almost have the pattern of a pass, where applying it would change the result.
#include "tests/support/testing.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

class NearMisses : public ::testing::Test {
 protected:
  // As a Graph, so that the passes see its numbers.
  void expect_agreement(const NDArray& result, Tolerance tolerance = {1e-5, 1e-5}) const {
    const Graph graph({x}, {result});
    const NDArray values = noise(1, x.shape());
    EXPECT_TRUE(matches(graph({values})[0], graph({values.to(Device::reference())})[0], tolerance))
        << graph.text();
  }

  const NDArray x = placeholder("x", {12, 12});

 private:
  ThresholdsGuard thresholds_{&kEagerThresholds};
};

TEST_F(NearMisses, OfGelu) {
  const NDArray h = matmul(x, x);
  const double root = 1.4142135623730951;
  expect_agreement(h * (1 + erf(root / h)) * 0.5);
  expect_agreement(h * (1 + erf(x / root)) * 0.5);
  expect_agreement(h * (1 + erf(h / root)) * 0.25);
  EXPECT_TRUE(has(Graph({x}, {h * ((1 + erf(h / root)) * 0.5)}).after("all").text(), "| gelu"));
}

TEST_F(NearMisses, OfAVariance) {
  const NDArray centre = mean(x, 1, keepdims);
  expect_agreement(sum((x - centre) * exp(x), 1));
  expect_agreement(sum(square(x + centre), 1));
  expect_agreement(sum(square(x - centre), 0));
  expect_agreement(sum(square(x - mean(x, 1)), 1));
  EXPECT_TRUE(agrees_with_reference([](const auto& v) { return var(v[0], 1); },
                                    {noise(1, {12, 12}, DType::Float64)}, {1e-14}));
}

TEST_F(NearMisses, OfAnExactDivision) { expect_agreement(x.astype(DType::Float64) / 3, {}); }

TEST_F(NearMisses, OfAFiniteValue) {
  const NDArray other = where(abs(x) < 9, 1 / (x * 0), 0), unbounded = where(abs(x) < 1, x, kInf);
  // NOLINTBEGIN(misc-redundant-expression)
  expect_agreement(other - other);
  expect_agreement(unbounded - unbounded);
  // NOLINTEND(misc-redundant-expression)
}

TEST_F(NearMisses, OfAViewThatStridesDescribe) {
  expect_agreement(reshape(transpose(x), {-1})(Slice{0, 30}) + 1);
}

TEST_F(NearMisses, OfALayoutThatCanBeCarried) {
  const NDArray y = conv(reshape(x, {1, 4, 6, 6}), reshape(x, {4, 4, 3, 3}));
  expect_agreement(take(y, reshape(arange(4), {2, 2}), 2));
  expect_agreement(y + reshape(x(0), {12, 1, 1, 1, 1}));
}

}  // namespace
}  // namespace lazuli::testing
