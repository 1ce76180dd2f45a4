// Many threads evaluate for a long time. LAZULI_TEST_EVALUATIONS says how often.
#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <thread>

#include "tests/support/resident.hpp"
#include "tests/support/seeds.hpp"

namespace lazuli::testing {
namespace {

constexpr int kThreads = 8;
constexpr double kMostMebibytes = 400;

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
  if (!kCanMeasureMemory) return;
  EXPECT_LT(most_resident_mebibytes(), kMostMebibytes);
  // A short run ends before the caches are full.
  if (total >= 50'000) {
    EXPECT_LT(after.back().first, after[1].first * 1.1);
  }
}

// An encoder of two layers, with four heads.
class Transformer {
 public:
  static constexpr std::int64_t kVocabulary = 1000;

  Transformer() {
    int key = 0;
    const auto weights = [&](std::int64_t rows, std::int64_t columns) {
      return evaluated(noise(++key, {rows, columns}) / 16);
    };
    table_ = weights(kVocabulary, kWidth);
    for (Layer& layer : layers_) {
      layer = {weights(kWidth, kWidth), weights(kWidth, kWidth),     weights(kWidth, kWidth),
               weights(kWidth, kWidth), weights(kWidth, 4 * kWidth), weights(4 * kWidth, kWidth)};
    }
  }

  NDArray operator()(const NDArray& tokens) const {
    NDArray x = take(table_, tokens, 0);
    const auto heads = [&](const NDArray& w) {
      return swapaxes(reshape(matmul(x, w), {x.shape(0), x.shape(1), 4, kWidth / 4}), 1, 2);
    };
    for (const Layer& layer : layers_) {
      const NDArray mixed = attention(heads(layer.query), heads(layer.key), heads(layer.value));
      x = layer_norm(x + matmul(reshape(swapaxes(mixed, 1, 2), x.shape()), layer.out));
      x = layer_norm(x + matmul(gelu(matmul(x, layer.up)), layer.down));
    }
    return mean(x, 1);
  }

 private:
  static constexpr std::int64_t kWidth = 128;
  struct Layer {
    NDArray query, key, value, out, up, down;
  };

  NDArray table_;
  std::array<Layer, 2> layers_;
};

// There are 1,024 shapes, which is more than any cache holds.
TEST(Soak, AServerLevelsOff) {
  const std::uint64_t total = from_environment("LAZULI_TEST_EVALUATIONS", 4000) / 2;
  const auto model = compile(Transformer());
  const auto answer = [&](std::int64_t batch, std::int64_t length) {
    const Longs tokens(batch * length, length % Transformer::kVocabulary);
    return model(array(tokens, {batch, length}))(0).to_vector<float>();
  };
  const Floats first = answer(3, 17);
  std::vector<double> after;
  for (std::uint64_t round = 0; round < 4; ++round) {
    std::vector<std::jthread> threads;
    for (std::uint64_t i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, random = std::mt19937(round * kThreads + i)]() mutable {
        for (std::uint64_t done = 0; done < total / 4 / kThreads; ++done)
          answer(random() % 8 + 1, random() % 128 + 1);
      });
    }
    threads.clear();
    malloc_trim(0);  // So that rounds compare, however long ago the last trim was.
    after.push_back(resident_mebibytes());
    std::cout << after.back() << " MiB, of which caches " << (stats().cached_bytes >> 20) << '\n';
  }
  EXPECT_EQ(answer(3, 17), first);
  if (!kCanMeasureMemory) return;
  EXPECT_LT(most_resident_mebibytes(), kMostMebibytes);
  EXPECT_LT(after.back(), after[1] * 1.2);
}

}  // namespace
}  // namespace lazuli::testing
