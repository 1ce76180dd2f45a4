#include "frontend/planner.hpp"

#include "backends/host/backend.hpp"
#include "backends/reference/reference.hpp"
#include "frontend/devices.hpp"
#include "frontend/inspect/dump.hpp"
#include "lazuli/settings.hpp"
#include "passes/strided.hpp"
#include "runtime/counters.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Executable;

constexpr std::size_t kMaxCachedPlans = 512;
constexpr std::size_t kMaxCachedBytes = std::size_t{48} << 20;

runtime::Cache<Executable>& plans() {
  static runtime::Immortal<runtime::Cache<Executable>> cache(kMaxCachedPlans, kMaxCachedBytes);
  return cache.value;
}

// Names the user's first op on a type that the device lacks.
void check_types(const ir::Graph& graph, Device device) {
  if (widest_float(device) == DType::Float64) return;
  const auto node = std::ranges::find(graph.nodes, DType::Float64, &ir::Node::dtype);
  if (node == graph.nodes.end()) return;
  Site{"eval", node->where}.fail(
      device.name(),
      " has no float64; convert to float32 before the array goes there, or use another device");
}

}  // namespace

std::size_t find_pass(const Site& site, std::string_view name, std::string_view others) {
  const std::span<const passes::Pass> pipeline = passes::pipeline();
  const auto found = std::ranges::find(pipeline, name, &passes::Pass::name);
  if (found != pipeline.end()) return found - pipeline.begin();
  site.fail("there is no pass \"", name, "\"; the passes are ",
            join(pipeline, ", ", &passes::Pass::name), others);
}

ir::Graph optimise(ir::Graph graph, Device device, const PlanSettings& settings,
                   const AfterPass& after_pass) {
  const runtime::DefaultFloatMode mode;
  runtime::Clock::time_point start = runtime::Clock::now();
  const auto observe = [&](const passes::Pass& pass, const ir::Graph& result) {
    runtime::counters.plans.add_time(start);
    runtime::Recording::add(runtime::kPassEvent, pass.name, runtime::since(start));
    if (after_pass) after_pass(pass, result);
    start = runtime::Clock::now();
  };
  return passes::run_passes(std::move(graph), *backends_of(device, settings.threads),
                            {settings.disabled, observe});
}

ir::Graph without_fusion(ir::Graph graph) {
  return passes::unfuse(std::move(graph), {*backends_of(Device::cpu(), 1)});
}

std::vector<std::string> kernel_backends(const ir::Graph& graph, Device device) {
  const std::unique_ptr<Backends> target = backends_of(device, thread_count());
  std::vector<std::string> backends;
  for (const std::vector<ir::ValueId>& roots : ir::kernel_roots(graph)) {
    const bool is_library =
        !roots.empty() && is_contraction(graph[roots[0]].op) && graph[roots[0]].size() > 0 &&
        target->supports(passes::contraction_of(graph, graph[roots[0]])) == ir::Support::Library;
    const ir::OpClass kind = roots.empty() ? ir::OpClass::Source : class_of(graph[roots[0]].op);
    const bool has_lines = kind == ir::OpClass::Line || kind == ir::OpClass::Scatter;
    backends.emplace_back(is_library                        ? "onednn"
                          : kind == ir::OpClass::Collective ? host::kExchangeName
                          : has_lines                       ? target->line_backend()
                                                            : target->generator());
  }
  return backends;
}

std::shared_ptr<const Executable> compile_graph(ir::Graph graph, Device device,
                                                const PlanSettings& settings,
                                                const AfterPass& after_pass) {
  if (device == Device::reference()) return reference::make_executable(std::move(graph));
  const runtime::DefaultFloatMode mode;
  check_types(graph, device);
  graph = optimise(std::move(graph), device, settings, after_pass);
  const std::unique_ptr<Backends> backends = backends_of(device, settings.threads);
  ir::Plan plan = [&] {
    const runtime::TimedEvent event(runtime::counters.plans, runtime::kPassEvent, "lower");
    return passes::make_plan(std::move(graph), *backends, settings.disabled);
  }();
  runtime::Kernels kernels = backends->compile(plan);
  return std::make_shared<Executable>(std::move(plan), std::move(kernels), place_of(device),
                                      settings.threads);
}

std::shared_ptr<const Executable> build_executable(ir::Graph graph, Device device,
                                                   const PlanSettings& settings,
                                                   std::span<const ir::Parameter> parameters) {
  // The interpreter has no passes or kernels to show, and works out every imported model's shapes.
  if (const auto folder = device == Device::reference() ? std::nullopt : next_dump_folder())
    dump_plan(*folder, graph, parameters, device, settings);
  return compile_graph(std::move(graph), device, settings);
}

std::shared_ptr<const Executable> find_executable(const Capture& capture, Device device) {
  const PlanSettings settings = PlanSettings::current();
  runtime::Key key;
  capture.append_key(key);
  key.push_back(settings.key());
  key.push_back(device_key(device));
  if (auto executable = plans().find(key)) {
    runtime::counters.plan_hits.add();
    return executable;
  }
  return plans().insert(key, build_executable(capture.graph(), device, settings));
}

void clear_plans() {
  plans().clear();
  clear_kernel_caches();
}

}  // namespace lazuli::frontend
