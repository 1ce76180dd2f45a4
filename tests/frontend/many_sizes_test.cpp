// One plan serves many sizes and offsets.
#include <thread>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-5, true};

std::uint64_t plans_for(const std::function<void()>& action) {
  const auto before = stats().plans_built;
  action();
  return stats().plans_built - before;
}

class ManySizes : public OnEveryDevice {
  void SetUp() override { clear_caches(); }
};
RUN_ON_EVERY_BACKEND(ManySizes);

TEST_P(ManySizes, SlicesAtEveryOffsetFindOnePlan) {
  // Other devices move a buffer's start only by whole cache lines.
  const std::int64_t step = default_device() == Device::cpu() ? 1 : 8;
  const NDArray data = evaluated(reshape(arange(1200), {40, 30}));
  const auto hits = stats().plan_cache_hits;
  const Profiler profiler;
  EXPECT_EQ(plans_for([&] {
              for (std::int64_t i = 0; i < 25; i += step) {
                const NDArray ahead = data(Slice{i + 1, i + 3}, Slice{i + 2, i, -1});
                const double first = 31.0 * static_cast<double>(i);
                EXPECT_TRUE(holds(ahead + data(i, i), {2 * first + 32, 2 * first + 31,
                                                       2 * first + 62, 2 * first + 61}));
              }
            }),
            1);
  EXPECT_EQ(stats().plan_cache_hits - hits, 24 / step);
  EXPECT_EQ(std::ranges::count(profiler.events(), "fit", &Profiler::Event::name), 0);
}

TEST_P(ManySizes, ASliceOfAnArrayThatIsGivenUpLeavesItsResultRight) {
  for (std::int64_t i = 0; i < 3; ++i) {
    NDArray x = evaluated(arange(6) + 0);
    x = x(Slice{i, i + 3}) * 2;
    EXPECT_TRUE(matches(x, (arange(3) + i) * 2));
  }
}

TEST_P(ManySizes, UpdatesAtEveryOffsetShareTheirPlans) {
  NDArray x = evaluated(zeros({60, 3}));
  EXPECT_LE(plans_for([&] {
              for (int i = 1; i < 60; ++i) eval(x = x.at(i).set(x(i - 1) + 1));
            }),
            5);
  EXPECT_TRUE(matches(x(Slice{}, 1), arange(60, DType::Float32)));
}

TEST_P(ManySizes, GraphsShareAPlanAndStillRefuseOtherShapes) {
  const auto graph_at = [](std::int64_t length) {
    const NDArray x = placeholder("x", {length, 7});
    return Graph({x}, {mean(x, 0), var(x, 0)});
  };
  std::uint64_t plans = 0;
  for (std::int64_t length = 20; length < 40; ++length) {
    const NDArray x = noise(1, {length, 7});
    std::vector<NDArray> results;
    plans += plans_for([&] { results = graph_at(length)({x}); });
    const NDArray plain = x.to(Device::reference());
    EXPECT_TRUE(matches(results[0], mean(plain, 0), kRounding));
    EXPECT_TRUE(matches(results[1], var(plain, 0), kRounding));
  }
  EXPECT_LE(plans, 4);
  EXPECT_TRUE(fails_with([&] { graph_at(20)({noise(1, {21, 7})}); }, {"must be float32[20,7]"}));
}

TEST_P(ManySizes, ABadIndexNamesTheSizeOfItsOwnCall) {
  const auto pick = compile([](const NDArray& x, const NDArray& i) { return take(x, i, 0); });
  for (std::int64_t size = 5; size < 9; ++size) {
    const NDArray x = evaluated(arange(size));
    EXPECT_TRUE(holds(pick(x, array({size - 1})), {static_cast<double>(size - 1)}));
    EXPECT_TRUE(fails_with([&] { pick(x, array({size})); }, {"of size " + std::to_string(size)}));
  }
}

TEST_P(ManySizes, ExplainSaysWhichSizesAPlanServes) {
  const auto sizes_at = [](std::int64_t length) {
    const NDArray x = placeholder("x", {3, length});
    return explain(Graph({x}, {sum(x, 1)})).sizes;
  };
  EXPECT_TRUE(has(sizes_at(9), "has not been seen at others"));
  for (const std::int64_t length : {10, 2, 11, 12, 4}) sizes_at(length);
  EXPECT_TRUE(has(sizes_at(20), "10 to 12, 20 on axis 1 of %x"));
  EXPECT_TRUE(has(sizes_at(4), "4 on axis 1 of %x"));
}

NDArray layer(const NDArray& x, const NDArray& w) {
  const NDArray h = gelu(matmul(layer_norm(x), w));
  return mean(x + attention(h, h, h), -2);
}

TEST(ManySizesOnTheCpu, GiveTheBitsOfAPlanFromNothingOnAnyThread) {
  if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
  const SettingsGuard settings(Device::cpu());
  const NDArray w = noise(1, {32, 32}), all = noise(2, {2, 160, 32});
  const auto at = [&](std::int64_t length) { return evaluated(all(Slice{}, Slice{0, length})); };
  const auto shared = compile(layer);
  std::vector<NDArray> results(160);
  {
    std::vector<std::jthread> threads(4);
    for (std::size_t first = 0; first < threads.size(); ++first) {
      threads[first] = std::jthread([&, first] {
        for (std::size_t i = first + 1; i < results.size(); i += 4) results[i] = shared(at(i), w);
      });
    }
  }
  for (const std::int64_t length : {1, 4, 5, 31, 32, 33, 100, 127, 128, 159}) {
    clear_caches();
    EXPECT_TRUE(matches(results[length], compile(layer)(at(length), w))) << length;
  }
}

}  // namespace
}  // namespace lazuli::testing
