// Each random program runs at several sizes, through the decisions that were made for another.
#include "frontend/driver/reuse.hpp"
#include "frontend/graph/graph_state.hpp"
#include "ir/key.hpp"
#include "ir/verify_plan.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/seeds.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

// All that the plan does, except what depends on whether a count is a constant or is loaded.
std::vector<std::int64_t> outline_of(const ir::Plan& plan) {
  std::vector<std::int64_t> key;
  for (const ir::Step& step : plan.steps) {
    ir::append_key(key, step.choice.method.name);
    ir::append_key(key, plan.graph[step.buffers.back()].shape);
    if (const ir::LoopProgram* loop = ir::loop_in(step.running_work()))
      ir::append_key(key, loop->axes);
  }
  return key;
}

struct Tally {
  int fitted = 0;     // Sizes that an earlier plan served.
  int planned = 0;    // Sizes at which a condition failed, or that varied in a new way.
  int different = 0;  // Of the fitted, those that the passes would have planned otherwise.
};

void compare_plans(const RandomProgram& program, Tally& tally) {
  const Graph graph = program.symbolic_graph();
  const ir::Graph& recorded = detail::GraphState::of(graph)->module.graph;
  const auto settings = frontend::PlanSettings::current();
  const auto before = stats().plans_built;
  const auto reused = frontend::build_executable(recorded, default_device(), settings);
  if (stats().plans_built > before) {
    ++tally.planned;
  } else {
    ++tally.fitted;
    EXPECT_EQ(ir::check_plan(reused->plan()), std::nullopt);
    const auto fresh = frontend::compile_graph(recorded, default_device(), settings);
    tally.different += outline_of(reused->plan()) != outline_of(fresh->plan()) ? 1 : 0;
  }
  EXPECT_TRUE(program.check(graph(program.make_inputs()))) << graph.text();
}

// The sizes go up and down, so that a plan meets some on each side of its conditions.
Tally run_at_several_sizes(std::uint64_t first, int programs, std::span<const std::int64_t> sizes) {
  Tally tally;
  for_each_seed(first, programs, [&](std::uint64_t seed) {
    const ThresholdsGuard thresholds(kAllThresholds[seed % kAllThresholds.size()]);
    for (const std::int64_t size : sizes) {
      SCOPED_TRACE(cat("at the size ", size));
      const RandomProgram program = RandomProgram::generate(seed, size);
      if (seed % 2 == 0) {
        compare_plans(program, tally);
        continue;
      }
      const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
      eval(results);
      EXPECT_TRUE(program.check_precise(results));
    }
  });
  return tally;
}

class RandomSizes : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(RandomSizes);

TEST_P(RandomSizes, AgreeWithTheReferenceAndWithPlansFromNothing) {
  constexpr auto kSizes =
      std::to_array<std::int64_t>({11, 13, 19, 23, 12, 1, 4, 5, 2, 3, 16, 24, 64, 67, 0});
  if (default_device() != Device::cpu()) {
    run_at_several_sizes(11'000'000, 2, std::span(kSizes).first(4));
    return;
  }
  const auto [fitted, planned, different] = run_at_several_sizes(11'000'000, 60, kSizes);
  std::cout << fitted << " fitted, " << planned << " planned, " << different << " different\n";
  EXPECT_GT(fitted, planned / 20);
  // Only where two nodes are equal by chance: see passes/cse.cpp.
  EXPECT_LE(different, fitted / 50);
}

}  // namespace
}  // namespace lazuli::testing
