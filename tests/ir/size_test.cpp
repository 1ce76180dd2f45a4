// What a SizeProgram keeps of the arithmetic that it has watched.
#include "ir/size_program.hpp"
#include "ir/target.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::ir {
namespace {

// A loop costs its points, and one of over 100 points cannot run.
class CountingTarget : public Target {
 public:
  [[nodiscard]] std::optional<Choice> choose(const Work& work) const override {
    ++asked;
    const std::int64_t points = element_count(loop_in(work)->extents());
    return points <= 100 ? std::optional(Choice{{}, static_cast<double>(points)}) : std::nullopt;
  }
  [[nodiscard]] std::vector<Method> methods() const override { return {}; }

  mutable int asked = 0;
};

// Watches the function at one size, and gives what it would return at another.
std::optional<std::int64_t> replayed(const std::function<Size(Size)>& function, std::int64_t first,
                                     std::int64_t then, const Target& target = CountingTarget()) {
  std::optional<SizeRecorder> recorder(std::in_place, std::vector{first});
  const Size result = function(SizeRecorder::given(0));
  const SizeProgram program = recorder->finish();
  recorder.reset();
  const std::optional<SizeValues> values = program.run(std::vector{then}, target);
  return values ? std::optional((*values)(result)) : std::nullopt;
}

TEST(Sizes, ArithmeticServesEverySize) {
  const auto function = [](Size n) {
    return greatest(n * n / 2 - n % 3, 10) + common_factor(n, 12) - least(-n, 0);
  };
  for (const std::int64_t n : {0, 1, 6, 7, 1000})
    EXPECT_EQ(replayed(function, 5, n), function(n).word());
}

TEST(Sizes, AComparisonIsACondition) {
  const auto function = [](Size n) { return n > 4 && n % 2 == 0 ? n / 2 : n; };
  EXPECT_EQ(replayed(function, 8, 6), 3);
  EXPECT_EQ(replayed(function, 8, 4), std::nullopt);
  EXPECT_EQ(replayed(function, 8, 7), std::nullopt);
  EXPECT_EQ(replayed(function, 3, 4), 4);
  EXPECT_EQ(replayed(function, 3, 5), std::nullopt);
}

TEST(Sizes, UseAsAnIntegerFixesTheSize) {
  const auto function = [](Size n) { return Size(std::ssize(std::vector<char>(n / 2))); };
  EXPECT_EQ(replayed(function, 8, 9), 4);
  EXPECT_EQ(replayed(function, 8, 10), std::nullopt);
}

TEST(Sizes, ADivisionByZeroOrAnOverflowIsNotServed) {
  EXPECT_EQ(replayed([](Size n) { return 12 / n; }, 3, 0), std::nullopt);
  EXPECT_EQ(replayed([](Size n) { return n * n; }, 3, std::int64_t{1} << 40), std::nullopt);
}

TEST(Sizes, TheTargetIsAskedAgainButOnlyOnceAndLast) {
  const CountingTarget target;
  const auto function = [&](Size n) {
    const LoopProgram loop{{{n}, {2}}, {}, {}, {}};
    return target.cost(loop) != Target::kNever && n != 7 ? target.cost(loop) : Size(-1);
  };
  EXPECT_EQ(replayed(function, 5, 50, target), 100);
  EXPECT_EQ(std::exchange(target.asked, 0), 2);
  EXPECT_EQ(replayed(function, 5, 7, target), std::nullopt);
  EXPECT_EQ(target.asked, 1);
  EXPECT_EQ(replayed(function, 5, 51, target), std::nullopt);
}

}  // namespace
}  // namespace lazuli::ir
