// Many threads evaluate for a long time. LAZULI_TEST_EVALUATIONS says how often.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <thread>

#include "tests/support/seeds.hpp"

namespace lazuli::testing {
namespace {

constexpr int kThreads = 8;

double resident_mebibytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / (1 << 20);
}

std::ptrdiff_t mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

// A chain that is seldom the same twice, so that plans and kernels keep being evicted. It follows
// one element in C++.
std::pair<NDArray, float> chain(std::mt19937_64& random, NDArray x, float element) {
  for (std::uint64_t steps = random() % 8 == 0 ? 8 : 2; steps > 0; --steps) {
    switch (random() % 4) {
      case 0: x = x + 1, element += 1; break;
      case 1: x = -x, element = -element; break;
      case 2: x = maximum(x, -2), element = std::max(element, -2.0F); break;
      default: x = x - 2, element -= 2;
    }
  }
  return {x, element};
}

TEST(Soak, MemoryAndMappingsStayFlat) {
  const std::uint64_t total = from_environment("LAZULI_TEST_EVALUATIONS", 4000);
  const NDArray weights = evaluated(ones({128, 128}));
  const auto layer = compile([&](const NDArray& x) { return relu(matmul(x, weights)) / 128; });
  const auto work = [&](std::uint64_t seed, std::uint64_t evaluations) {
    std::mt19937_64 random(seed);
    for (std::uint64_t done = 0; done < evaluations; done += 2) {
      const ResourceScope outer({.memory_limit = random() % 2 == 0 ? SIZE_MAX : 8 << 20});
      const auto rows = static_cast<std::int64_t>(random() % 300 + 1);
      const NDArray x = ResourceScope::use([&] {
        ResourceScope inner;
        return inner.keep(layer(full({rows, 128}, 3.0)));
      });
      const auto [y, element] = chain(random, x, 3);
      ASSERT_EQ(ResourceScope::use([&] { return max(y); }).item<float>(), element);
    }
  };
  constexpr int kRounds = 4;
  std::vector<std::pair<double, std::ptrdiff_t>> after;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i)
      threads.emplace_back(work, round * kThreads + i, total / kRounds / kThreads);
    threads.clear();
    after.emplace_back(resident_mebibytes(), mappings());
    std::cout << after.back().first << " MiB, " << after.back().second << " mappings\n";
    EXPECT_LT(stats().live_bytes, 1U << 20);
    EXPECT_LT(after.back().second, 8000);
  }
  // A short run ends before the caches are full.
  if (total >= 50'000) {
    EXPECT_LT(after.back().first, after[1].first * 1.1);
  }
}

}  // namespace
}  // namespace lazuli::testing
