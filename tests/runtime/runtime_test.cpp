// The cache, the pool and the threads.
#include <algorithm>
#include <atomic>
#include <thread>

#include "runtime/block.hpp"
#include "runtime/cache.hpp"
#include "runtime/cpu_quota.hpp"
#include "runtime/parallel.hpp"
#include "runtime/team.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::runtime {
namespace {

using namespace testing;

TEST(Cache, EvictsWhatWasUsedLongestAgo) {
  Cache<int> cache(2, 100);
  cache.insert(Key{1}, std::make_shared<int>(10));
  cache.insert(Key{2}, std::make_shared<int>(20));
  EXPECT_EQ(*cache.find(Key{1}), 10);
  cache.insert(Key{3}, std::make_shared<int>(30));
  EXPECT_EQ(cache.find(Key{2}), nullptr);
  EXPECT_EQ(*cache.insert(Key{1}, std::make_shared<int>(11)), 10);
}

TEST(Cache, BoundsTheSizeOfItsKeys) {
  Cache<int> cache(100, 10);
  cache.insert(Key(6, 1), std::make_shared<int>(1));
  cache.insert(Key(6, 2), std::make_shared<int>(2));
  EXPECT_EQ(cache.find(Key(6, 1)), nullptr);
  EXPECT_NE(cache.find(Key(6, 2)), nullptr);
}

TEST(Cache, ClearingMakesKernelsLoadAgain) {
  const NDArray x = noise(1, {100});
  const auto loads = [&] {
    const double before = stats().compile_seconds;
    eval(x * x - x);
    return stats().compile_seconds > before;
  };
  loads();
  EXPECT_FALSE(loads());
  clear_caches();
  EXPECT_TRUE(loads());
}

TEST(Crowding, LeavesThreadsOutOnlyWhileTheyKeepWaiting) {
  using std::chrono::milliseconds;
  Crowding crowding;
  const Crowding::Clock::time_point start{std::chrono::hours(1)};
  for (const int crowded : {1, 1, 1, 0, 1, 1, 1}) {
    crowding.observe(crowded, start);
    EXPECT_EQ(crowding.left_out(start), 0);
  }
  crowding.observe(2, start);
  EXPECT_EQ(crowding.left_out(start + milliseconds(99)), 2);
  EXPECT_EQ(crowding.left_out(start + milliseconds(100)), 0);
  for (int i = 0; i < 100; ++i) crowding.observe(1, start);
  EXPECT_EQ(crowding.left_out(start + milliseconds(3000)), 1);
  EXPECT_EQ(crowding.left_out(start + milliseconds(3200)), 0);
}

TEST(CpuQuota, IsTheTightestOfTheGroupsInEitherVersion) {
  const TemporaryFolder root;
  for (const char* folder : {"proc/self", "sys/fs/cgroup/a/b", "sys/fs/cgroup/cpu,cpuacct"})
    std::filesystem::create_directories(root / folder);
  const auto write = [&](const std::string& name, const std::string& text) {
    (void)root.write(name, text);
  };
  write("proc/self/cgroup", "0::/a/b\n");
  write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
  write("proc/self/cgroup", "5:cpuset:/a\n4:cpu,cpuacct:/docker/hidden\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1);
}

TEST(Pool, ReusesLargeBlocksAndGivesThemBack) {
  host_pool().release_all();
  {
    const Block block(5 << 20);
  }
  const std::size_t pooled = host_pool().free_bytes();
  EXPECT_GE(pooled, 5U << 20);
  {
    const Block again((5 << 20) - 1000);
    EXPECT_EQ(host_pool().free_bytes(), 0U);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(again.data()) % ir::kCacheLineBytes, 0U);
  }
  host_pool().release_all();
  EXPECT_EQ(host_pool().free_bytes(), 0U);
}

TEST(Pool, ARequestThatTheSystemRefusesIsAnError) {
  EXPECT_THROW(eval(ones({std::int64_t{1} << 50})), OutOfMemory);
}

TEST(ParallelFor, VisitsEachIndexOnce) {
  for (const int threads : {1, 2, 5}) {
    std::vector<std::atomic<int>> visits(1001);
    parallel_for(std::ssize(visits), threads,
                 [&](std::int64_t begin, std::int64_t end, int worker) {
                   for (std::int64_t i = begin; i < end; ++i) visits[i] += worker < threads ? 1 : 2;
                 });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), 1001);
  }
}

TEST(ParallelFor, SplitsAGrainOnlyNearTheEndOfAShare) {
  constexpr std::int64_t kGrain = 8, kShare = 10 * kGrain;
  std::vector<std::int64_t> ends(2 * kShare);  // Of the range that starts there.
  parallel_for(
      std::ssize(ends), 2, [&](std::int64_t begin, std::int64_t end, int) { ends[begin] = end; },
      kGrain);
  for (std::int64_t begin = 0; begin < kShare - 2 * kGrain; begin += kGrain)
    EXPECT_EQ(ends[begin], begin + kGrain);
  EXPECT_EQ(ends.back(), std::ssize(ends));
}

TEST(Threads, ShareWeightsACompiledFunctionAndPendingWork) {
  const NDArray w = random::normal(1, {200, 200}) * 0.1;
  const auto layer = [&](const NDArray& x) { return softmax(matmul(x, w)); };
  const auto compiled = compile(layer);
  const NDArray pending = layer(noise(2, {7, 200}));
  std::vector<NDArray> results(6);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (NDArray& result : results) {
      threads.emplace_back([&] {
        result = ResourceScope::use([&] {
          NDArray x = pending;
          for (int i = 0; i < 20; ++i) x = i % 2 == 0 ? compiled(std::move(x)) : layer(x);
          return x;
        });
      });
    }
  }
  for (const NDArray& result : results) EXPECT_TRUE(matches(result, results[0], {1e-5}));
}

}  // namespace
}  // namespace lazuli::runtime
