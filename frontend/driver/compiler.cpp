#include "frontend/driver/compiler.hpp"

#include <atomic>

#include "backends/reference/reference.hpp"
#include "frontend/driver/assembler.hpp"
#include "ir/control.hpp"
#include "passes/plan/make_plan.hpp"
#include "runtime/counters.hpp"
#include "runtime/float_mode.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Executable;

constinit std::atomic<ObserverMaker> observer_maker = nullptr;

// Names the user's first op on a type that the device lacks.
void check_types(const ir::Graph& graph, Device device) {
  if (backends::widest_float(device) == DType::Float64) return;
  for (const ir::Node& control : graph.nodes) {
    if (!is_control(control.op)) continue;
    for (const ir::Graph& body : ir::bodies_of(control)) check_types(body, device);
  }
  const auto node = std::ranges::find(graph.nodes, DType::Float64,
                                      [](const ir::Node& x) { return ir::part_type(x.dtype); });
  if (node == graph.nodes.end()) return;
  Site{"eval", node->where}.fail(
      device.name(),
      " has no float64; convert to float32 before the array goes there, or use another device");
}

ir::Plan plan_observed(ir::Graph graph, Device device, const PlanSettings& settings,
                       Observer* observer) {
  check_types(graph, device);
  graph = optimise(std::move(graph), device, settings,
                   [&](const passes::Pass& pass, const ir::Graph& result) {
                     if (observer != nullptr) observer->after_pass(pass, result);
                   });
  const Assembler assembler(device, settings);
  const runtime::TimedEvent event(runtime::counters.plans, runtime::kPassEvent, "lower");
  std::vector<ir::Step> steps = assembler.lower(graph);
  ir::Plan plan = assembler.plan(std::move(graph), std::move(steps));
  verify(plan);
  return plan;
}

}  // namespace

ObserverMaker exchange_observer_maker(ObserverMaker maker) {
  return observer_maker.exchange(maker);
}

std::unique_ptr<Observer> observer_for(const ir::Graph& graph,
                                       std::span<const ir::Parameter> parameters, Device device) {
  const ObserverMaker make = observer_maker.load();
  return make != nullptr ? make(graph, parameters, device) : nullptr;
}

ir::Graph optimise(ir::Graph graph, Device device, const PlanSettings& settings,
                   const AfterPass& after_pass) {
  const runtime::DefaultFloatMode mode;
  runtime::Clock::time_point start = runtime::Clock::now();
  const auto timed = [&](const passes::Pass& pass, const ir::Graph& result) {
    runtime::counters.plans.add_time(start);
    runtime::Recording::add(runtime::kPassEvent, pass.name, runtime::since(start));
    after_pass(pass, result);
    start = runtime::Clock::now();
  };
  return passes::run_passes(std::move(graph), Assembler(device, settings).target(),
                            {settings.disabled, timed});
}

ir::Graph without_fusion(ir::Graph graph) {
  return passes::unfuse(std::move(graph), {Assembler(Device::cpu(), {}).target()});
}

std::vector<std::string> kernel_backends(const ir::Graph& graph, Device device) {
  const auto names =
      passes::kernel_backends(graph, Assembler(device, PlanSettings::current()).target());
  return {names.begin(), names.end()};
}

ir::Plan plan_graph(ir::Graph graph, Device device, const PlanSettings& settings) {
  const runtime::DefaultFloatMode mode;
  return plan_observed(std::move(graph), device, settings, nullptr);
}

std::shared_ptr<const Executable> compile_graph(ir::Graph graph, Device device,
                                                const PlanSettings& settings, Observer* observer) {
  const runtime::DefaultFloatMode mode;
  std::shared_ptr<const Executable> executable;
  if (device == Device::reference()) {
    executable = reference::make_executable(std::move(graph));
  } else {
    executable = Assembler(device, settings)
                     .executable(plan_observed(std::move(graph), device, settings, observer));
  }
  if (observer != nullptr) observer->after_build(executable);
  return executable;
}

}  // namespace lazuli::frontend
