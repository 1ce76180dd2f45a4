// Memory stays bounded: in the caches, behind pending work, and under a limit.
#include <barrier>
#include <thread>

#include "tests/support/resident.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr std::size_t kMebibyte = 1 << 20;

TEST(Caches, AreBoundedShownAndReturned) {
  const OneDnnGuard settings;
  const NDArray w = noise(1, {256, 256});
  const auto serve = [&](int first, int last) {
    for (int rows = first; rows < last; ++rows) eval(relu(matmul(exp(ones({rows, 256})), w)));
  };
  serve(2, 40);  // The libraries are paged in.
  clear_caches();
  const std::size_t empty = stats().cached_bytes;
  const double before = resident_mebibytes();
  serve(40, 700);
  const double growth = resident_mebibytes() - before;
  const auto shown = static_cast<double>(stats().cached_bytes - empty) / kMebibyte;
  EXPECT_GT(shown, 40);
  EXPECT_LT(shown, 128);
  clear_caches();
  EXPECT_EQ(stats().cached_bytes, empty);
  if (!kCanMeasureMemory) return;
  EXPECT_LT(growth, 1.5 * shown);
  EXPECT_LT(resident_mebibytes() - before, 16);
}

TEST(Caches, TheNamesOfSourceFilesAreBounded) {
  const auto file_in = [](int number) {
    const std::string name = std::to_string(number) + std::string(200, 'a') + ".cpp";
    const Graph graph = Graph::parse("lazuli 1\n%x = input : float32[]\n%1 = neg %x : float32[] @" +
                                     name + ":1\nreturn %1\n");
    return std::string(graph.node(1).where.file());
  };
  const auto overflow = [&] {
    const std::string first = file_in(0);
    for (int number = 1; number < 40'000; ++number) file_in(number);
    std::_Exit(file_in(40'000) == "unnamed_file" && file_in(0) == first ? 0 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(overflow(), ::testing::ExitedWithCode(0), "");  // Later tests need their names.
}

TEST(Caches, OnePrimitiveServesEveryOffset) {
  const OneDnnGuard settings;
  const NDArray steps = noise(1, {50, 16, 128}), w = noise(2, {128, 128});
  const auto product = [&](int t) { return matmul(steps(t), w); };
  for (int t = 0; t < 3; ++t) eval(product(t));
  const std::uint64_t made = stats().library_kernels_created;
  ASSERT_GT(made, 0);
  for (int t = 3; t < 50; ++t)
    EXPECT_TRUE(matches(product(t), matmul(copy(steps(t)), w), {.absolute = 1e-4}));
  EXPECT_EQ(stats().library_kernels_created, made);
}

TEST(Caches, ClearingDropsPackedWeights) {
  const NDArray x = noise(1, {1, 64, 16, 16}), filters = noise(2, {64, 64, 3, 3});
  const std::size_t before = stats().live_bytes;
  const Floats first = conv(x, filters).to_vector<float>();
  eval(conv(x, filters));  // Only weights that are used again are worth a copy.
  EXPECT_GT(stats().live_bytes, before);
  clear_caches();
  EXPECT_EQ(stats().live_bytes, before);
  EXPECT_EQ(conv(x, filters).to_vector<float>(), first);
}

using PendingWork = OnEveryDevice;

// The most that buffers grow by between the turns of a loop.
std::size_t growth_over(int turns, const std::function<void(int)>& turn) {
  const std::size_t before = stats().live_bytes;
  std::size_t most = before;
  for (int t = 0; t < turns; ++t) {
    turn(t);
    most = std::max(most, stats().live_bytes);
  }
  return most - before;
}

TEST_P(PendingWork, AHistoryDoesNotPinEveryState) {
  const auto step = compile([](const NDArray& u) { return u + 1; });
  NDArray u = evaluated(zeros({512, 512}));
  std::vector<NDArray> history;
  const auto turn = [&](int /*t*/) {
    u = step(std::move(u));
    history.push_back(max(u * u));
  };
  EXPECT_LT(growth_over(300, turn), 64 * kMebibyte);
  for (int t = 0; t < 300; t += 37) EXPECT_TRUE(holds(history[t], {(t + 1.0) * (t + 1)}));
}

TEST_P(PendingWork, ATotalDoesNotPinEveryBatch) {
  const Floats batch(1 << 18, 1);
  NDArray total = zeros({1 << 18}), weak = total.astype(DType::Int32) * 0.5;
  EXPECT_LT(growth_over(300, [&](int /*t*/) { total += array(batch); }), 64 * kMebibyte);
  EXPECT_LT(growth_over(300, [&](int /*t*/) { weak += (array(batch) > 0) * 0.5; }), 64 * kMebibyte);
  EXPECT_TRUE(holds(min(total), {300}));
  EXPECT_TRUE(holds(min(weak), {150}));
}

TEST_P(PendingWork, OutlivesTheThreadsThatMadeIt) {
  const Floats batch(1 << 18, 1);
  std::vector<NDArray> sums;
  const auto turn = [&](int /*t*/) { std::jthread([&] { sums.push_back(sum(array(batch))); }); };
  EXPECT_LT(growth_over(200, turn), 64 * kMebibyte);
}

TEST_P(PendingWork, AHistoryOfLazyStatesHoldsFewOfThem) {
  for (const int turns : {100, 600}) {  // The second is cut for its depth.
    const ResourceScope scope;
    NDArray u = evaluated(ones({512, 512}));
    std::vector<NDArray> history;
    for (int t = 0; t < turns; ++t) {
      u = 0.5 * (roll(u, 1, 0) + u) + 1;
      history.push_back(max(u * u));
    }
    eval(history);
    EXPECT_LT(scope.peak_bytes(), 32 * kMebibyte) << turns;
    EXPECT_TRUE(holds(history[90], {92 * 92}));
  }
}

TEST_P(PendingWork, IsCutBelowABroadcastOrALargeArray) {
  const Floats batch(1 << 18, 1);
  std::vector<NDArray> history;
  NDArray total = zeros({}), scaled;
  const auto spread = [&](int /*t*/) { history.push_back(broadcast_to(sum(array(batch)), {4})); };
  const auto scale = [&](int /*t*/) {
    total += max(array(batch));
    scaled = ones({1 << 28}) / total;
  };
  EXPECT_LT(growth_over(200, spread), 64 * kMebibyte);
  EXPECT_LT(growth_over(200, scale), 64 * kMebibyte);
  EXPECT_TRUE(holds(scaled(7), {1.0F / 200}));
}

TEST_P(PendingWork, IsFreedInsideAGradientsFunction) {
  const Floats batch(1 << 18, 1);
  const auto loss = [&](const NDArray& w) {
    NDArray total = zeros({1 << 18});
    EXPECT_LT(growth_over(200, [&](int /*t*/) { total += array(batch); }), 64 * kMebibyte);
    return w * max(total);
  };
  EXPECT_TRUE(holds(grad(loss)(ones({})), {200}));
}

TEST_P(PendingWork, OfTwoThreadsDoesNotPinWhatTheyShare) {
  const Floats batch(1 << 18, 1);
  std::vector<NDArray> sums, peaks;
  NDArray state;
  std::barrier turns(2);
  const std::jthread other([&] {
    for (int t = 0; t < 300; ++t) {
      turns.arrive_and_wait();
      peaks.push_back(max(state));
      turns.arrive_and_wait();
    }
  });
  const auto turn = [&](int /*t*/) {
    sums.push_back(sum(state = array(batch)));
    turns.arrive_and_wait();
    turns.arrive_and_wait();
  };
  EXPECT_LT(growth_over(300, turn), 128 * kMebibyte);
}

TEST_P(PendingWork, StillFusesWhileItsInputsAreHeld) {
  std::vector<NDArray> held;
  NDArray total = zeros({1 << 22});
  const std::uint64_t before = stats().kernels_launched;
  for (int t = 0; t < 6; ++t) total += held.emplace_back(array(Floats(1 << 22, 1)));
  EXPECT_EQ(stats().kernels_launched, before);
}

RUN_ON_EVERY_BACKEND(PendingWork);

using Limit = OnEveryDevice;

TEST_P(Limit, TopKNeedsMemoryForK) {
  for (const DType dtype : {DType::Float32, DType::Int64, DType::Float16, DType::Int8}) {
    const NDArray x = evaluated((arange(3'000'000) % 101).astype(dtype));
    const ResourceScope scope({.memory_limit = kMebibyte});
    const TopK top = top_k(x, 3);
    EXPECT_TRUE(holds(top.values, {100, 100, 100})) << dtype;
    EXPECT_TRUE(holds(top.indices, {100, 201, 302})) << dtype;
  }
}

TEST_P(Limit, CountsTheScratchOfASort) {
  const NDArray x = noise(1, {1 << 18});
  const ResourceScope scope({.memory_limit = 2 * kMebibyte + 4096});
  EXPECT_THROW(eval(argsort(x)), OutOfMemory);
}

TEST_P(Limit, CountsTheTablesOfAResize) {
  const NDArray x = noise(1, {4000});
  const ResourceScope scope({.memory_limit = 20 * kMebibyte});
  EXPECT_THROW(std::ignore = resize(x, {1'000'000'000}), OutOfMemory);
}

TEST_P(Limit, ThePoolDoesNotGrowPastIt) {
  clear_caches();
  const std::size_t limit = 8 * kMebibyte, before = stats().live_bytes;
  const ResourceScope scope({.memory_limit = limit});
  for (std::int64_t size = 1 << 16; size < 1 << 21; size += size / 4) {
    const NDArray x = evaluated(ones({size}));
    EXPECT_LE(stats().live_bytes - before + stats().pooled_bytes, limit + limit / 4) << size;
  }
}

RUN_ON_EVERY_BACKEND(Limit);

TEST(LimitOnTheCpu, IsNotSpentOnTheArraysOfOtherThreads) {
  const Floats batch(1 << 18, 1);
  const NDArray x = noise(1, {4});
  const ResourceScope scope({.memory_limit = 8 * kMebibyte});
  std::ignore = x + 1;
  std::vector<NDArray> batches;
  NDArray total;
  std::jthread([&] {
    total = zeros({1 << 18}, DType::Float64);  // So that it cannot overwrite a batch.
    for (int t = 0; t < 80; ++t) batches.push_back(array(batch));
    for (const NDArray& each : batches) total += each;
    for (int t = 0; t < 80; ++t) batches.push_back(array(batch));
    batches.erase(batches.begin(), batches.begin() + 80);
  }).join();
  std::ignore = x + 1;
  EXPECT_EQ(scope.live_bytes(), 0U);
}

TEST(LimitOnTheCpu, CountsPackedFilters) {
  const OneDnnGuard settings;
  const NDArray x = noise(1, {1, 512, 7, 7}), filters = noise(2, {512, 512, 3, 3});
  const std::size_t before = stats().live_bytes;
  const ResourceScope scope({.memory_limit = 64 * kMebibyte});
  const NDArray y = evaluated(conv(x, filters));
  EXPECT_GT(scope.peak_bytes(), 9 * kMebibyte);
  EXPECT_EQ(stats().live_bytes - before, scope.live_bytes());
}

}  // namespace
}  // namespace lazuli::testing
