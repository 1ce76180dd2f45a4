// Long programs that start an op at a time.
#include "frontend/driver/observer.hpp"
#include "tests/support/testing.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

// With a transposed operand, a broadcast one, positions, bools, casts and two results.
std::vector<NDArray> long_chain(NDArray x, const NDArray& y) {
  NDArray count = zeros_like(x).astype(DType::Int32);
  for (int i = 0; i < 150; ++i) {
    x = where(x > y(0), tanh(x * (1 + 0.01 * i)), x + transpose(y)) - arange(x.shape(1)) * 0.01;
    count = count + (x > 0);
  }
  return {x, count};
}

constexpr const char* kStepwise = "an op at a time";

// The last plan that was built to be run.
std::shared_ptr<const runtime::Executable> last_plan;

class KeepsThePlan final : public frontend::Observer {
 public:
  static std::unique_ptr<Observer> make(const ir::Graph& /*graph*/,
                                        std::span<const ir::Parameter> /*parameters*/,
                                        Device /*device*/) {
    return std::make_unique<KeepsThePlan>();
  }
  void after_pass(const passes::Pass& /*pass*/, const ir::Graph& /*graph*/) override {}
  void after_build(const std::shared_ptr<const runtime::Executable>& executable) override {
    last_plan = executable;
  }
};

int stepwise_kernels(const runtime::Executable& executable) {
  int found = 0;
  for (std::size_t i = 0; i < executable.plan().steps.size(); ++i)
    found += count(executable.kernel(i).implementation(), kStepwise);
  return found;
}

TEST(Stepwise, IsHowManyLongLoopsStart) {
  const NDArray x = noise(1, {19, 19});
  EXPECT_TRUE(has(explain(Graph::of(compile(long_chain), x, x)).text(), kStepwise));
  EXPECT_FALSE(has(explain(Graph::of({tanh(x) + 1})).text(), kStepwise));
}

TEST(Stepwise, GivesTheSameBitsBeforeAndAfterItIsCompiled) {
  static constexpr ir::Thresholds kImpatient{.compile_time_per_instr = {}};
  const ThresholdsGuard thresholds(&kImpatient);
  const NDArray x = noise(1, {19, 19}), y = noise(2, {19, 19});
  const auto f = compile(long_chain);
  const frontend::ObserverMaker before = frontend::exchange_observer_maker(KeepsThePlan::make);
  const std::vector<NDArray> first = f(x, y);
  frontend::exchange_observer_maker(before);
  const auto plan = std::exchange(last_plan, nullptr);
  ASSERT_NE(plan, nullptr);
  EXPECT_GT(stepwise_kernels(*plan), 0);
  const std::vector<NDArray> later = f(x, y);
  EXPECT_EQ(stepwise_kernels(*plan), 0);

  const SettingsGuard settings;
  set_fusion_enabled(false);
  const std::vector<NDArray> unfused = f(x, y);
  for (const std::size_t i : {0, 1}) {
    EXPECT_TRUE(matches(first[i], unfused[i]));
    EXPECT_TRUE(matches(later[i], unfused[i]));
  }
}

// Here the first kernel spends the patience of all that are like it.
TEST(Stepwise, KernelsWithTheSameCodeCountTheirTimeTogether) {
  static constexpr ir::Thresholds kImpatient{.compile_time_per_instr = {}};
  const ThresholdsGuard thresholds(&kImpatient);
  const NDArray start = noise(1, {50});
  NDArray x = start;
  for (int i = 0; i < 1024; ++i) x = minimum(x * start, start);
  const frontend::ObserverMaker before = frontend::exchange_observer_maker(KeepsThePlan::make);
  eval(x);
  frontend::exchange_observer_maker(before);
  const auto plan = std::exchange(last_plan, nullptr);
  ASSERT_NE(plan, nullptr);
  EXPECT_GE(plan->plan().steps.size(), 8U);
  EXPECT_LE(stepwise_kernels(*plan), 2);
}

TEST(Stepwise, CopiesAnOperandBeforeAResultReplacesIt) {
  const ThresholdsGuard thresholds(&kEagerThresholds);
  const auto f = compile([](const NDArray& x) { return std::pair(exp(sin(x) + 1) * x, copy(x)); });
  EXPECT_TRUE(matches(f(noise(1, {40})).second, noise(1, {40})));
}

}  // namespace
}  // namespace lazuli::testing
