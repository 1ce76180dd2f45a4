#include "tests/gpus/plans.hpp"

#include <map>

#include "backends/opencl/backend.hpp"
#include "frontend/graph/graph_state.hpp"
#include "runtime/control_kernel.hpp"

namespace lazuli::testing {
namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;

ocl::Traits gpu_with(int units, std::size_t local_bytes, std::size_t argument_bytes,
                     std::size_t max_allocation, std::size_t memory_bytes) {
  return {.name = "",
          .driver = "",
          .is_gpu = true,
          .has_double = true,
          .has_exact_division = true,
          .has_subnormals = true,
          .vector_lanes = 4,
          .compute_units = units,
          .max_group = 256,
          .local_bytes = local_bytes,
          .argument_bytes = argument_bytes,
          .max_allocation = max_allocation,
          .memory_bytes = memory_bytes};
}

}  // namespace

// Intel's driver counts execution units, of which 16 share the local memory of a group.
const std::vector<Gpu>& real_gpus() {
  static const std::vector<Gpu> gpus = [] {
    std::vector<Gpu> all{{"nvidia_h100", gpu_with(132, 48 << 10, 4352, 20 * kGiB, 80 * kGiB), 32},
                         {"amd_mi210", gpu_with(104, 64 << 10, 1024, 54 * kGiB, 64 * kGiB), 64},
                         {"intel_iris_xe", gpu_with(96, 64 << 10, 2048, 4 * kGiB, 12 * kGiB), 32}};
    all[1].traits.has_half = all[2].traits.has_half = true;
    all[1].traits.subgroup_language = "CL2.0";
    all[2].traits.subgroup_language = "CL1.2";
    all[2].traits.has_double = false;
    all[2].traits.registers = 128;
    for (Gpu& gpu : all) gpu.traits.name = gpu.name;
    return all;
  }();
  return gpus;
}

std::optional<ir::Plan> plan_for(const Gpu& gpu, const Graph& graph) {
  static std::map<std::string, int> devices;
  if (!devices.contains(gpu.name)) devices[gpu.name] = ocl::add_variant(0, gpu.traits);
  const ir::Graph& recorded = detail::GraphState::of(graph)->module.graph;
  if (!gpu.traits.has_double &&
      std::ranges::count(recorded.nodes, DType::Float64, &ir::Node::dtype) > 0)
    return std::nullopt;
  return frontend::plan_graph(recorded, Device::opencl(devices[gpu.name]),
                              frontend::PlanSettings::current());
}

void for_each_kernel(const Gpu& gpu, const ir::Plan& plan, const StepVisitor& visit,
                     bool is_gated) {
  for (const ir::Step& step : plan.steps) {
    const ir::Control* control = ir::control_in(step.work);
    if (control == nullptr) {
      visit(step, ocl::generate(plan, step, gpu.traits, {is_gated}));
      continue;
    }
    for (const auto& body : control->parts->plans)
      for_each_kernel(gpu, *body, visit, is_gated || runtime::suits_gates(*control->parts));
  }
}

}  // namespace lazuli::testing
