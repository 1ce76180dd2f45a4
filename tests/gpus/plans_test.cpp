// What the benchmark's programs would launch on three real GPUs.
#include "tests/gpus/plans.hpp"

#include <gtest/gtest.h>

#include "runtime/control_kernel.hpp"

namespace lazuli::testing {
namespace {

// In about the time that a launch takes anyway, a unit does this many multiply-adds, or takes this
// many points of a loop from memory.
constexpr double kMultipliesPerLaunch = 1 << 18, kPointsPerLaunch = 2048;

double launches_worth(const ir::Work& work) {
  if (const ir::LoopProgram* loop = ir::loop_in(work))
    return static_cast<double>(ir::element_count(loop->extents())) / kPointsPerLaunch;
  if (const std::optional<ir::FusedProduct> product = ocl::product_in(work)) {
    const auto [rows, columns, depth, batch, taps] = ocl::extents_of(*product);
    return static_cast<double>(rows * columns * depth * batch * taps) / kMultipliesPerLaunch;
  }
  return ir::operation_count(work) /
         (ir::fibers_in(work) ? kPointsPerLaunch : kMultipliesPerLaunch);
}

class OpenClGpus : public ::testing::TestWithParam<int> {
 protected:
  static const Gpu& gpu() { return real_gpus()[GetParam()]; }

  static ir::Plan plan_of(const std::string& name) {
    const std::vector<GpuProgram> programs = gpu_programs();
    return plan_for(gpu(), std::ranges::find(programs, name, &GpuProgram::name)->graph()).value();
  }
};
INSTANTIATE_TEST_SUITE_P(, OpenClGpus, ::testing::Range(0, 3),
                         [](const auto& test) { return real_gpus()[test.param].name; });

// Whether the host asks the device anything between two steps, other than how far a loop has come.
bool waits_between_steps(const ir::Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const ir::Step& step) {
    const ir::Control* control = ir::control_in(step.work);
    if (control == nullptr) return false;
    const ir::ControlParts& parts = *control->parts;
    const bool decides = parts.op == ir::Op::While || parts.op == ir::Op::Cond;
    return (decides && !runtime::suits_gates(parts)) ||
           std::ranges::any_of(parts.plans,
                               [](const auto& body) { return waits_between_steps(*body); });
  });
}

TEST_P(OpenClGpus, LaunchesUseWholeSubgroupsAndFillTheUnits) {
  const auto units = static_cast<std::size_t>(gpu().traits.compute_units);
  int large_steps = 0;
  for (const GpuProgram& program : gpu_programs()) {
    const std::optional<ir::Plan> plan = plan_for(gpu(), program.graph());
    if (!plan) continue;
    EXPECT_FALSE(waits_between_steps(*plan)) << program.name;
    for_each_kernel(gpu(), *plan, [&](const ir::Step& step, const ocl::KernelCode& code) {
      SCOPED_TRACE(cat(program.name, ": ", code.launches[0].function, ", ", code.implementation));
      std::size_t most_groups = 0;
      for (const ocl::Launch& launch : code.launches) {
        EXPECT_EQ(launch.group % gpu().subgroup, 0U);
        most_groups = std::max(most_groups, launch.groups);
      }
      // The other launches of a step only prepare its work, or combine a few results.
      if (launches_worth(step.work) < static_cast<double>(units)) return;
      ++large_steps;
      EXPECT_GE(most_groups, units);
    });
  }
  EXPECT_GT(large_steps, 200);
}

TEST_P(OpenClGpus, KernelsUseSubgroupsAndFloat16OnlyWhereTheyExist) {
  const NDArray x = placeholder("x", {4096, 2048}, DType::Float16);
  std::string source;
  for_each_kernel(gpu(), plan_for(gpu(), Graph({x}, {softmax(x * x + x)})).value(),
                  [&](const ir::Step&, const ocl::KernelCode& code) { source += code.source(); });
  const bool has_both = gpu().name != "nvidia_h100";
  EXPECT_EQ(source.find("sub_group_reduce_max(") != std::string::npos, has_both);
  EXPECT_EQ(source.find(") * convert_half4(") != std::string::npos, has_both);
}

TEST_P(OpenClGpus, NarrowWeightsAndLongAttentionNeedNoLargeTemporary) {
  for (const int tokens : {1, 512}) {
    for (const int bits : {16, 8, 4}) {
      const std::string name = cat("feed_forward_", tokens, "_tokens_", bits, "_bits");
      EXPECT_LE(plan_of(name).arena_bytes(), std::size_t{3} * tokens * 8192 * 4) << name;
    }
  }
  for (const std::string name : {"long_attention_64", "long_attention_128"}) {
    EXPECT_EQ(plan_of(name).arena_bytes(), 0U);
    EXPECT_LE(plan_of(name + "_gradient").arena_bytes(), std::size_t{256} << 20);
  }
}

}  // namespace
}  // namespace lazuli::testing
