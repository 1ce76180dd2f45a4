#include <map>
#include <optional>
#include <thread>

#include "tests/support/testing.hpp"

namespace {
struct Layer {
  lz::NDArray weight;
  std::vector<lz::NDArray> extras;
};
}  // namespace

template <>
struct lazuli::Members<Layer> {
  static auto of(auto& layer) { return std::tie(layer.weight, layer.extras); }
};

namespace lazuli::testing {
namespace {

constexpr std::size_t kMiB = 1 << 20;

TEST(Scopes, AClosedArraySaysHowToKeepIt) {
  NDArray stray;
  {
    const ResourceScope scope;
    stray = ones({2});
  }
  EXPECT_FALSE(stray.is_valid());
  EXPECT_TRUE(
      fails_with([&] { (void)(stray + 1); }, {"add", "closed", "scope.keep", "scope_test.cpp:"}));
}

TEST(Scopes, HoldTheirArraysWeakly) {
  const ResourceScope scope;
  noise(1, {1 << 18});
  EXPECT_EQ(scope.live_bytes(), 0U);
  EXPECT_EQ(scope.peak_bytes(), kMiB);
}

TEST(Scopes, UseFindsArraysInAnyNesting) {
  const auto [layers, maybe, nothing, number] = ResourceScope::use([] {
    std::map<std::string, Layer> named{{"a", {ones({1}), {full({1}, 2.0)}}}};
    return std::tuple{named, std::optional(full({1}, 3.0)), NDArray(), 4};
  });
  EXPECT_TRUE(layers.at("a").weight.is_evaluated());
  EXPECT_TRUE(holds(layers.at("a").extras[0] + maybe.value_or(NDArray()), {5}));
  EXPECT_FALSE(nothing.is_valid());
  EXPECT_EQ(number, 4);
}

TEST(Scopes, ResultsMoveUpOneLevelOnly) {
  std::vector<NDArray> seen;
  {
    const ResourceScope outer;
    seen.push_back(ResourceScope::use([] { return ones({1}); }));
    EXPECT_TRUE(seen[0].is_valid());
  }
  EXPECT_FALSE(seen[0].is_valid());
}

TEST(Scopes, AnExceptionRescuesNothing) {
  std::vector<NDArray> seen;
  ResourceScope scope;
  const auto body = [&]() -> NDArray {
    seen.push_back(ones({1}));
    throw std::logic_error("stop");
  };
  EXPECT_THROW(ResourceScope::use(scope, body), std::logic_error);
  EXPECT_FALSE(seen[0].is_valid());
  EXPECT_TRUE(fails_with([&] { ResourceScope::use(scope, [] {}); }, {"must be open"}));
}

TEST(Scopes, AssignmentReachesThroughSeveralLevelsAndNeverEvaluates) {
  NDArray w = zeros({1});
  {
    const ResourceScope outer;
    const ResourceScope inner;
    w += 1;
  }
  EXPECT_FALSE(w.is_evaluated());
  EXPECT_TRUE(holds(w, {1}));
}

TEST(Scopes, ReplacingAWholeContainerNeedsKeep) {
  std::vector<NDArray> state{ones({1})};
  {
    const ResourceScope scope;
    state = std::vector{state[0] * 2};
  }
  EXPECT_TRUE(fails_with([&] { eval(state); }, {"whole container needs scope.keep"}));
}

TEST(Scopes, AnOuterArrayEvaluatedInsideKeepsItsBuffer) {
  const NDArray outer = ones({4}) * 3;
  {
    const ResourceScope scope;
    eval(outer);
  }
  EXPECT_EQ(launches({outer}), 0);
  EXPECT_TRUE(holds(outer, {3, 3, 3, 3}));
}

TEST(Scopes, BelongToTheThreadThatOpenedThem) {
  NDArray from_other_thread;
  {
    const ResourceScope scope;
    std::jthread([&] { from_other_thread = ones({1}); }).join();
  }
  EXPECT_TRUE(from_other_thread.is_valid());
}

TEST(Scopes, MayCloseInAnyOrder) {
  ResourceScope outer;
  const NDArray first = ones({1});
  ResourceScope inner;
  const NDArray second = ones({1});
  outer.close();
  EXPECT_FALSE(first.is_valid());
  const NDArray kept = inner.keep(second + 1);
  inner.close();
  EXPECT_FALSE(second.is_valid());
  EXPECT_TRUE(holds(kept, {2}));
}

TEST(Scopes, AVariableForgetsAScopeThatHasClosed) {
  NDArray variable;
  for (int i = 0; i < 2; ++i) {
    const ResourceScope scope;
    variable = ones({1});
    if (i == 0) const NDArray taken = std::move(variable);
  }
  EXPECT_FALSE(variable.is_valid());  // NOLINT(bugprone-use-after-move)
}

TEST(Scopes, AnOuterScopeCanKeepAnInnerArray) {
  ResourceScope outer;
  ResourceScope inner;
  const NDArray kept = outer.keep(ones({1}));
  inner.close();
  outer.close();
  EXPECT_TRUE(kept.is_valid());
}

TEST(Scopes, AreNotChargedForPackedWeights) {
  const NDArray w = evaluated(ones({512, 512}));
  const ResourceScope scope;
  for (int i = 0; i < 3; ++i) eval(matmul(w, w));
  EXPECT_EQ(scope.live_bytes(), 0U);
}

TEST(MemoryLimit, IsNotFilledWithValuesThatNobodyAskedFor) {
  const ResourceScope scope({.memory_limit = 16 * kMiB});
  const NDArray draws = random::uniform(1, {3 << 20});
  eval(sum(draws));
  eval(max(draws));
  EXPECT_LT(scope.live_bytes(), kMiB);
}

// With a search for each allocation, this would take minutes.
TEST(MemoryLimit, NearlyFullIsStillQuick) {
  const ResourceScope scope({.memory_limit = 8 * kMiB});
  const NDArray weights = evaluated(ones({7 << 18}));
  std::vector<NDArray> history{array({0})};
  for (int i = 0; i < 2000; ++i) history.push_back(history.back() + array({1}));
  EXPECT_TRUE(holds(history.back(), {2000}));
}

TEST(MemoryLimit, APlanThatCannotFitRunsNothingAndSaysWhatItNeeds) {
  const NDArray big = evaluated(ones({1 << 18})) + arange(2.0)(Slice{}, newaxis);
  const auto before = stats().kernels_launched;
  try {
    const ResourceScope outer({.memory_limit = kMiB});
    const ResourceScope unlimited;
    eval(big);
    FAIL();
  } catch (const OutOfMemory& error) {
    EXPECT_EQ(error.bytes_needed(), 2 * kMiB);
    EXPECT_TRUE(has(error.what(), "limit is 1 MiB"));
    EXPECT_TRUE(has(error.what(), "at scope_test.cpp:"));
  }
  EXPECT_EQ(stats().kernels_launched, before);
  EXPECT_TRUE(holds(max(big, 1), {1, 2}));
}

TEST(MemoryLimit, BuffersThatSeveralArraysPinAreFreedTogether) {
  const Floats mebibyte(1 << 18, 1);
  const ResourceScope scope({.memory_limit = 16 * kMiB});
  NDArray total = zeros({1 << 18});
  NDArray squares = total;
  std::vector<NDArray> unrelated;
  for (int i = 0; i < 20; ++i) unrelated.push_back(zeros({1 << 18}) + i);
  for (int i = 0; i < 60; ++i) {
    const NDArray sample = array(mebibyte);
    total += sample;
    squares += sample * sample;
  }
  EXPECT_TRUE(all(total + squares == 120).item<bool>());
}

TEST(MemoryLimit, ALiveValueIsRecomputedIfItCannotBeStored) {
  const NDArray column = noise(1, {1024, 1});
  const ResourceScope scope({.memory_limit = kMiB});
  const NDArray table = exp(column * transpose(column) * 0);
  EXPECT_TRUE(holds(max(table), {1}));
  EXPECT_TRUE(holds(sum(table), {1 << 20}));
  EXPECT_FALSE(table.is_evaluated());
}

TEST(MemoryLimit, BoundsTheEvaluationOfAResult) {
  ResourceScope scope({.memory_limit = kMiB});
  EXPECT_THROW(ResourceScope::use(scope, [] { return ones({1 << 20}); }), OutOfMemory);
}

TEST(MemoryLimit, ATrainingLoopStaysFlat) {
  NDArray w = evaluated(zeros({1 << 16}));
  const ResourceScope limit({.memory_limit = 2 * kMiB});
  for (int step = 0; step < 300; ++step) {
    w = ResourceScope::use([&] { return w + noise(step, {1 << 16}) * 0 + 1; });
  }
  EXPECT_TRUE(holds(min(w), {300}));
}

}  // namespace
}  // namespace lazuli::testing
