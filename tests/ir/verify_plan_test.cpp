// Each test spoils a right plan in one way.
#include "ir/verify_plan.hpp"

#include "frontend/driver/compiler.hpp"
#include "frontend/graph/graph_state.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::ir {
namespace {

using testing::has;

class PlanVerifier : public ::testing::Test {
 protected:
  // Four steps. The last reads what the first and the third wrote.
  PlanVerifier() {
    const NDArray x = placeholder("x", {8, 8});
    const NDArray a = matmul(x, x);
    const lazuli::Graph graph({x}, {maximum(a, cumsum(cumsum(a, 0), 1))});
    plan = frontend::compile_graph(detail::GraphState::of(graph)->module.graph, Device::cpu(), {})
               ->plan();
  }

  [[nodiscard]] std::string fault() const { return check_plan(plan).value_or("none"); }
  Slot& result_of(std::size_t step) { return plan.slots[plan.steps[step].buffers.back()]; }

  Plan plan;
};

TEST_F(PlanVerifier, AcceptsTheCompilersPlan) {
  EXPECT_EQ(plan.steps.size(), 4);
  EXPECT_EQ(fault(), "none");
}

TEST_F(PlanVerifier, RefusesStepsInTheWrongOrder) {
  std::swap(plan.steps[1], plan.steps[2]);
  EXPECT_TRUE(has(fault(), "which is not in memory then"));
}

TEST_F(PlanVerifier, RefusesToOverwriteAValueThatIsReadLater) {
  result_of(2) = result_of(0);
  EXPECT_TRUE(has(fault(), "step 3: it reads"));
}

TEST_F(PlanVerifier, RefusesAnAccessPastTheEndOfABuffer) {
  LoopProgram moved = *loop_in(plan.steps[3].work);
  moved.accesses[0].offset += 1;
  plan.steps[3].work = moved;
  EXPECT_EQ(fault(), "step 3: it leaves a buffer");
}

TEST_F(PlanVerifier, RefusesAnArenaThatIsTooSmall) {
  plan.arenas[0] = 4;
  EXPECT_TRUE(has(fault(), "has no room"));
}

TEST_F(PlanVerifier, RefusesAStepWithoutABackend) {
  plan.steps[0].choice = {};
  EXPECT_EQ(fault(), "step 0: it has no backend");
}

TEST_F(PlanVerifier, RefusesAnOutputThatIsNeverWritten) {
  plan.steps.pop_back();
  EXPECT_TRUE(has(fault(), "does not outlive the run"));
}

}  // namespace
}  // namespace lazuli::ir
