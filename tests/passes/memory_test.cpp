// Slot reuse, donation, and which live values an evaluation keeps.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr std::size_t kMiB = 1 << 20;
const Shape kMebibyte{512, 512};

// The most that `work` has allocated at any time.
std::size_t allocated_by(const std::function<void()>& work) {
  const ResourceScope scope;
  work();
  return scope.peak_bytes();
}

TEST(MemoryPlan, ALongChainOfStoredValuesUsesTwoSlots) {
  const NDArray w = noise(1, {512, 16});
  const NDArray small = noise(2, {16, 16});
  const std::size_t result_and_scratch = allocated_by([&] { eval(softmax(w)); });
  NDArray x = w;
  for (int i = 0; i < 20; ++i) x = softmax(matmul(x, small));
  EXPECT_LE(allocated_by([&] { eval(x); }), result_and_scratch + std::size_t{2} * 512 * 16 * 4);
}

TEST(MemoryPlan, AnInputThatNothingElseHoldsIsOverwritten) {
  NDArray x = evaluated(ones(kMebibyte));
  x = x * 2 + 1;
  EXPECT_EQ(allocated_by([&] { eval(x); }), 0U);
  EXPECT_TRUE(all(x == 3).item<bool>());
}

TEST(MemoryPlan, AnInputThatSomethingCanStillReadIsNot) {
  for (int holder = 0; holder < 3; ++holder) {
    NDArray x = evaluated(ones(kMebibyte));
    const NDArray doubled = x * 2;
    const NDArray other = holder == 0 ? x : holder == 1 ? x + 0 : evaluated(reshape(x, {-1}));
    x = NDArray();
    EXPECT_EQ(allocated_by([&] { eval(doubled); }), kMiB);
    EXPECT_TRUE(all(other == 1).item<bool>());
  }
}

TEST(MemoryPlan, ALiveValueThatIsFusedAwayKeepsItsInput) {
  const NDArray middle = evaluated(ones(kMebibyte)) + 1;
  eval(middle * 2);
  EXPECT_FALSE(middle.is_evaluated());
  EXPECT_TRUE(all(middle == 2).item<bool>());
}

TEST(MemoryPlan, SetWritesInPlace) {
  NDArray x = evaluated(zeros(kMebibyte));
  x = x.at(3).set(7);
  EXPECT_EQ(launches({x}), 1);
  x = x.at(4).set(x(3) + 1);
  EXPECT_LT(allocated_by([&] { eval(x); }), 4096U);
  EXPECT_TRUE(holds(x(Slice{2, 6}, 9), {0, 7, 8, 0}));
}

TEST(MemoryPlan, ABadIndexLeavesDonatedInputsIntact) {
  const auto step = compile([](const NDArray& x, const NDArray& table, const NDArray& places) {
    return std::pair(x * 2, take(table, places));
  });
  NDArray x = evaluated(ones({100}));
  EXPECT_THROW(step(std::move(x), noise(1, {4}), array({0, 9})), Error);
  EXPECT_TRUE(all(x == 1).item<bool>());  // NOLINT(bugprone-use-after-move)
}

TEST(LiveValues, OneThatIsStoredAnywayIsKept) {
  const NDArray w = noise(1, {32, 32});
  const NDArray hidden = softmax(w);
  eval(matmul(hidden, w));
  EXPECT_TRUE(hidden.is_evaluated());
}

TEST(LiveValues, OneThatIsComputedASecondTimeIsStored) {
  const NDArray hidden = exp(noise(1, {100}));
  eval(sum(hidden));
  EXPECT_FALSE(hidden.is_evaluated());
  eval(max(hidden));
  EXPECT_TRUE(hidden.is_evaluated());
}

TEST(LiveValues, ReadingAHistoryDoesNotStoreEveryState) {
  NDArray x = evaluated(ones(kMebibyte));
  std::vector<NDArray> sums;
  for (int i = 0; i < 100; ++i) sums.push_back(sum(x = x * 1));
  eval(sums[99]);
  EXPECT_LT(allocated_by([&] { eval(sums[98]); }), 32 * kMiB);
}

TEST(LiveValues, TheDepthLimitNeverStoresAHugeView) {
  NDArray x = evaluated(zeros({1}));
  for (int i = 0; i < 2047; ++i) x = x + 1;
  EXPECT_TRUE(holds(max((broadcast_to(x, {1 << 20, 1 << 20}) + 1)(0)), {2048}));
}

TEST(LiveValues, ALoopThatReadsASumStaysLinear) {
  NDArray x = evaluated(zeros({10}));
  const auto before = stats().plans_built;
  for (int i = 1; i <= 200; ++i) {
    x = x + 1;
    ASSERT_EQ(sum(x).item<float>(), 10 * i);
  }
  EXPECT_LE(stats().plans_built - before, 3U);  // A growing graph would need a new plan each time.
}

TEST(MemoryPlan, AnInputThatIsReadAtOtherPlacesIsNotOverwritten) {
  NDArray x = evaluated(ones(kMebibyte));
  x = concatenate({x(Slice{.start = 1}), zeros({1, 512})});
  EXPECT_GE(allocated_by([&] { eval(x); }), kMiB);
}

TEST(LiveValues, TheVersionsInAChainOfUpdatesAreNotAllStored) {
  std::vector versions{evaluated(zeros(kMebibyte))};
  for (int i = 0; i < 20; ++i) versions.push_back(versions.back().at(i).set(1));
  EXPECT_LT(allocated_by([&] { eval(versions.back()); }), 4 * kMiB);
}

}  // namespace
}  // namespace lazuli::testing
