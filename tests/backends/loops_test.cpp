// Shapes that take each path through tiling: long rows, columns, chunks, packing and streaming.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Tilings : public OnEveryBackendWith<Shape> {};
RUN_ON_EVERY_BACKEND_WITH(Tilings,
                          ::testing::Values(Shape{1, 150001}, Shape{3, 40009}, Shape{20, 9001},
                                            Shape{301, 263}, Shape{2500, 67}, Shape{20011, 5},
                                            Shape{40, 2100}, Shape{2, 131072}, Shape{8192, 8}));

TEST_P(Tilings, ReductionsAgreeWithTheReference) {
  const NDArray x = noise(1, value());
  Comparisons comparisons;
  for (const Axes& axes : {Axes(0), Axes(1), Axes(all_axes)}) {
    const auto normalised = [&](const auto& v) {
      return softmax(v[0], axes) + var(v[0], axes, keepdims);
    };
    comparisons.add(normalised, {x}, {1e-5, 1e-6});
    comparisons.add([&](const auto& v) { return argmin(transpose(v[0]), axes); }, {x});
  }
}

TEST_P(Tilings, TransposedReadsAndWritesAgreeWithTheReference) {
  Comparisons comparisons;
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Int8}) {
    const NDArray host = (noise(1, value()).to(Device::reference()) * 30).astype(dtype);
    const NDArray x = host.to(default_device());
    const NDArray y = transpose(host(Slice{.step = -1})).to(default_device());
    const auto mixed = [](const auto& v) {
      return v[0].at(ellipsis, Slice{.step = -1}).set(v[0] + transpose(v[1]));
    };
    comparisons.add(mixed, {x, y});
  }
}

TEST_P(Tilings, SumsHaveTheSameBitsAtAnyThreadCount) {
  const NDArray x = noise(1, value(), DType::Float64);
  const auto sums = [&](int threads) {
    const SettingsGuard settings;
    set_thread_count(threads);
    return evaluated(concatenate({sum(x, 0), sum(x, 1), reshape(sum(x), {1})}));
  };
  EXPECT_TRUE(matches(sums(2), sums(1)));
  EXPECT_TRUE(matches(sums(7), sums(1)));
}

class Loops : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(Loops);

TEST_P(Loops, ResultsLargerThanTheCacheAreWhole) {
  for (const std::int64_t width : {4096, 4099}) {
    const NDArray x = evaluated(reshape(arange(4000 * width, DType::Int32), {4000, width}));
    const NDArray result = evaluated(x - x(0));
    EXPECT_TRUE(all(result == arange(4000)(Slice{}, newaxis) * width).item<bool>());
  }
}

TEST_P(Loops, GathersReportABadIndexFromAnyThreadOrLane) {
  const NDArray table = noise(1, {10, 50});
  for (const int place : {0, 77777, 99998}) {
    const NDArray indices = evaluated(zeros({99999}, DType::Int64).at(place).set(-11));
    EXPECT_TRUE(fails_with([&] { eval(take(table, indices, 0)); }, {"index -11", "size 10"}));
    EXPECT_TRUE(fails_with([&] { eval(sum(take(table(Slice{}, 0), indices))); }, {"index -11"}));
  }
}

TEST_P(Loops, ANanSurvivesFromAnyChunkOfALongRow) {
  for (const int place : {0, 77777, 299999}) {
    const NDArray x = evaluated(noise(1, {300000}).at(place).set(kNan));
    EXPECT_TRUE(holds(stack({max(x), min(x)}), {kNan, kNan})) << place;
  }
}

TEST_P(Loops, ANanSurvivesLaterUpdatesOfAScatter) {
  for (const Combine combine : {Combine::Min, Combine::Max}) {
    const NDArray updates = of(DType::Float32, {kNan, 1});
    EXPECT_TRUE(holds(scatter(zeros({1}), array({0, 0}), updates, 0, combine), {kNan}));
  }
}

TEST(CpuKernels, ThreadsDoNotShareScratchMemory) {
  const SettingsGuard settings;
  const NDArray x = noise(1, {600, 600}, DType::Float64);
  const auto results = [&](int threads) {
    set_thread_count(threads);
    return evaluated(stack({sort(x), matmul(x, x)}));
  };
  EXPECT_TRUE(matches(results(2), results(1)));
}

class GeneratedMatmul : public OnEveryBackendWith<DType> {};
RUN_ON_EVERY_BACKEND_WITH(GeneratedMatmul, ::testing::ValuesIn(real_dtypes()));

TEST_P(GeneratedMatmul, AgreesWithTheReferenceOnEveryEdge) {
  const auto whole = [](int key, const Shape& shape) {
    return round(noise(key, shape).to(Device::reference())).astype(value()).to(default_device());
  };
  const auto product = [](const auto& v) { return matmul(v[0], swapaxes(v[1], -1, -2)); };
  Comparisons comparisons;
  const Tolerance exact{.ignores_sign_of_zero = true};
  comparisons.add(product, {whole(1, {13, 300}), whole(2, {35, 300})}, exact);
  comparisons.add(product, {whole(1, {200, 3}), whole(2, {530, 3})}, exact);
  comparisons.add(product, {whole(1, {2, 1, 7, 9}), whole(2, {3, 5, 9})}, exact);
  comparisons.add(product, {whole(1, {70}), whole(2, {9, 70})}, exact);
  comparisons.add([](const auto& v) { return matmul(v[0](1), v[0](2)); }, {whole(1, {3, 9, 9})},
                  exact);
}

}  // namespace
}  // namespace lazuli::testing
