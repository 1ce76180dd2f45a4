// Shapes that take each path through tiling: long rows, columns, chunks, packing and streaming.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Tilings : public ::testing::TestWithParam<Shape> {};
INSTANTIATE_TEST_SUITE_P(, Tilings,
                         ::testing::Values(Shape{1, 150001}, Shape{3, 40009}, Shape{20, 9001},
                                           Shape{301, 263}, Shape{2500, 67}, Shape{20011, 5},
                                           Shape{40, 2100}));

TEST_P(Tilings, ReductionsAgreeWithTheReference) {
  const NDArray x = noise(1, GetParam());
  for (const Axes& axes : {Axes(0), Axes(1), Axes(all_axes)}) {
    const auto normalised = [&](const auto& v) {
      return softmax(v[0], axes) + var(v[0], axes, keepdims);
    };
    EXPECT_TRUE(agrees_with_reference(normalised, {x}, {1e-5, 1e-6}));
    EXPECT_TRUE(
        agrees_with_reference([&](const auto& v) { return argmin(transpose(v[0]), axes); }, {x}));
  }
}

TEST_P(Tilings, TransposedReadsAndWritesAgreeWithTheReference) {
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int8}) {
    const NDArray x = evaluated((noise(1, GetParam()) * 30).astype(dtype));
    const NDArray y = evaluated(transpose(x(Slice{.step = -1})));
    const auto mixed = [](const auto& v) {
      return v[0].at(ellipsis, Slice{.step = -1}).set(v[0] + transpose(v[1]));
    };
    EXPECT_TRUE(agrees_with_reference(mixed, {x, y}));
  }
}

TEST_P(Tilings, SumsHaveTheSameBitsAtAnyThreadCount) {
  const NDArray x = noise(1, GetParam(), DType::Float64);
  const auto sums = [&](int threads) {
    const SettingsGuard settings;
    set_thread_count(threads);
    return evaluated(concatenate({sum(x, 0), sum(x, 1), reshape(sum(x), {1})}));
  };
  EXPECT_TRUE(matches(sums(2), sums(1)));
  EXPECT_TRUE(matches(sums(7), sums(1)));
}

TEST(Streaming, ResultsLargerThanTheCacheAreWhole) {
  for (const std::int64_t width : {4096, 4099}) {
    const NDArray x = evaluated(reshape(arange(4000 * width, DType::Int32), {4000, width}));
    const NDArray result = evaluated(x - x(0));
    EXPECT_TRUE(all(result == arange(4000)(Slice{}, newaxis) * width).item<bool>());
  }
}

TEST(Gathers, ReportABadIndexFromAnyThreadOrLane) {
  const NDArray table = noise(1, {10, 50});
  for (const int place : {0, 77777, 99998}) {
    const NDArray indices = evaluated(zeros({99999}, DType::Int64).at(place).set(-11));
    EXPECT_TRUE(fails_with([&] { eval(take(table, indices, 0)); }, {"index -11", "size 10"}));
    EXPECT_TRUE(fails_with([&] { eval(sum(take(table(Slice{}, 0), indices))); }, {"index -11"}));
  }
}

class GeneratedMatmul : public ::testing::TestWithParam<DType> {};
INSTANTIATE_TEST_SUITE_P(, GeneratedMatmul,
                         ::testing::ValuesIn(all_dtypes().begin(), all_dtypes().end()),
                         ::testing::PrintToStringParamName());

TEST_P(GeneratedMatmul, AgreesWithTheReferenceOnEveryEdge) {
  const auto whole = [](int key, const Shape& shape) {
    return evaluated(round(noise(key, shape)).astype(GetParam()));
  };
  const auto product = [](const auto& v) { return matmul(v[0], swapaxes(v[1], -1, -2)); };
  const Tolerance exact{.ignores_sign_of_zero = true};
  EXPECT_TRUE(agrees_with_reference(product, {whole(1, {13, 300}), whole(2, {35, 300})}, exact));
  EXPECT_TRUE(agrees_with_reference(product, {whole(1, {200, 3}), whole(2, {530, 3})}, exact));
  EXPECT_TRUE(agrees_with_reference(product, {whole(1, {2, 1, 7, 9}), whole(2, {3, 5, 9})}, exact));
  EXPECT_TRUE(agrees_with_reference(product, {whole(1, {70}), whole(2, {9, 70})}, exact));
}

}  // namespace
}  // namespace lazuli::testing
