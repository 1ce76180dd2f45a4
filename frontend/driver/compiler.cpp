#include "frontend/driver/compiler.hpp"

#include <atomic>

#include "backends/reference/reference.hpp"
#include "passes/plan/make_plan.hpp"
#include "runtime/counters.hpp"
#include "runtime/float_mode.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Executable;

constinit std::atomic<ObserverMaker> observer_maker = nullptr;

std::unique_ptr<runtime::Backend> backend_for(Device device, const PlanSettings& settings) {
  return backends::backend_of(device, settings.threads, *settings.thresholds, settings.products);
}

// Names the user's first op on a type that the device lacks.
void check_types(const ir::Graph& graph, Device device) {
  if (backends::widest_float(device) == DType::Float64) return;
  const auto node = std::ranges::find(graph.nodes, DType::Float64, &ir::Node::dtype);
  if (node == graph.nodes.end()) return;
  Site{"eval", node->where}.fail(
      device.name(),
      " has no float64; convert to float32 before the array goes there, or use another device");
}

std::shared_ptr<const Executable> compile_fused(ir::Graph graph, Device device,
                                                const PlanSettings& settings) {
  const std::unique_ptr<runtime::Backend> backend = backend_for(device, settings);
  ir::Plan plan = [&] {
    const runtime::TimedEvent event(runtime::counters.plans, runtime::kPassEvent, "lower");
    return passes::make_plan(std::move(graph), *backend, passes::fuses_loops(settings.disabled));
  }();
  runtime::Kernels kernels = backend->compile(plan);
  return std::make_shared<Executable>(std::move(plan), std::move(kernels),
                                      backends::place_of(device), settings.threads);
}

}  // namespace

ObserverMaker exchange_observer_maker(ObserverMaker maker) {
  return observer_maker.exchange(maker);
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
  return passes::run_passes(std::move(graph), *backend_for(device, settings),
                            {settings.disabled, timed});
}

ir::Graph without_fusion(ir::Graph graph) {
  return passes::unfuse(std::move(graph), {*backend_for(Device::cpu(), {})});
}

std::vector<std::string> kernel_backends(const ir::Graph& graph, Device device) {
  const auto names = passes::kernel_backends(graph, *backend_for(device, PlanSettings::current()));
  return {names.begin(), names.end()};
}

std::shared_ptr<const Executable> compile_graph(ir::Graph graph, Device device,
                                                const PlanSettings& settings, Observer* observer) {
  const runtime::DefaultFloatMode mode;
  std::shared_ptr<const Executable> executable;
  if (device == Device::reference()) {
    executable = reference::make_executable(std::move(graph));
  } else {
    check_types(graph, device);
    const auto tell = [&](const passes::Pass& pass, const ir::Graph& result) {
      if (observer != nullptr) observer->after_pass(pass, result);
    };
    executable =
        compile_fused(optimise(std::move(graph), device, settings, tell), device, settings);
  }
  if (observer != nullptr) observer->after_build(executable);
  return executable;
}

std::shared_ptr<const Executable> build_executable(ir::Graph graph, Device device,
                                                   const PlanSettings& settings,
                                                   std::span<const ir::Parameter> parameters) {
  // The interpreter has no passes or kernels to show, and works out every imported model's shapes.
  const ObserverMaker make = device == Device::reference() ? nullptr : observer_maker.load();
  const std::unique_ptr<Observer> observer =
      make != nullptr ? make(graph, parameters, device) : nullptr;
  return compile_graph(std::move(graph), device, settings, observer.get());
}

}  // namespace lazuli::frontend
