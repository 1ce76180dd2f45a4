#include "frontend/planner.hpp"

#include "backends/llvm/backend.hpp"
#include "backends/onednn/backend.hpp"
#include "backends/reference/reference.hpp"
#include "frontend/inspect/dump.hpp"
#include "lazuli/settings.hpp"
#include "passes/strided.hpp"
#include "runtime/counters.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

using runtime::Executable;

constexpr bool kWithLlvm = LAZULI_WITH_LLVM;
constexpr bool kWithOneDnn = LAZULI_WITH_ONEDNN;

constexpr std::size_t kMaxCachedPlans = 512;
constexpr std::size_t kMaxCachedWords = std::size_t{1} << 20;

runtime::Cache<Executable>& plans() {
  static runtime::Immortal<runtime::Cache<Executable>> cache(kMaxCachedPlans, kMaxCachedWords);
  return cache.value;
}

// oneDNN where it is fast, and generated code for all else.
class Cpu final : public ir::Target {
 public:
  explicit Cpu(int threads) : threads_(threads) {}

  [[nodiscard]] ir::Support supports(const ir::MatmulProblem& problem) const override {
    if constexpr (kWithOneDnn) {
      if (onednn::supports(problem, threads_)) return ir::Support::Library;
    }
    if constexpr (kWithLlvm) {
      if (jit::supports(problem)) return ir::Support::Generated;
    }
    return ir::Support::None;
  }

  [[nodiscard]] std::unique_ptr<runtime::Kernel> compile(const ir::Step& step) const {
    const auto* matmul = std::get_if<ir::MatmulProblem>(&step.work);
    if constexpr (kWithOneDnn) {
      if (matmul && onednn::supports(*matmul, threads_))
        return onednn::compile_matmul(*matmul, threads_);
    }
    if constexpr (kWithLlvm) {
      if (matmul) return jit::compile_matmul(*matmul, threads_);
      return jit::compile_loop(std::get<ir::LoopProgram>(step.work), threads_);
    }
    Site{"eval"}.fail("this lazuli was built without LAZULI_WITH_LLVM, which the cpu device needs");
  }

 private:
  int threads_;
};

}  // namespace

std::int64_t device_key(Device device) { return device == Device::cpu() ? 0 : 1; }

std::size_t find_pass(const Site& site, std::string_view name, std::string_view others) {
  const std::span<const passes::Pass> pipeline = passes::pipeline();
  const auto found = std::ranges::find(pipeline, name, &passes::Pass::name);
  if (found != pipeline.end()) return found - pipeline.begin();
  std::string names;
  for (const passes::Pass& pass : pipeline) names += cat(names.empty() ? "" : ", ", pass.name);
  site.fail("there is no pass \"", name, "\"; the passes are ", names, others);
}

ir::Graph optimise(ir::Graph graph, const PlanSettings& settings, const AfterPass& after_pass) {
  runtime::Clock::time_point start = runtime::Clock::now();
  const auto observe = [&](const passes::Pass& pass, const ir::Graph& result) {
    runtime::counters.plans.add_time(start);
    runtime::Recording::add(runtime::kPassEvent, pass.name, start);
    if (after_pass) after_pass(pass, result);
    start = runtime::Clock::now();
  };
  return passes::run_passes(std::move(graph), Cpu(settings.threads), {settings.disabled, observe});
}

ir::Graph without_fusion(ir::Graph graph) { return passes::unfuse(std::move(graph), {Cpu(1)}); }

std::vector<std::string> kernel_backends(const ir::Graph& graph) {
  const Cpu cpu(thread_count());
  std::vector<std::string> backends;
  for (const std::vector<ir::ValueId>& roots : ir::kernel_roots(graph)) {
    const bool is_library =
        !roots.empty() && graph[roots[0]].op == ir::Op::Matmul && graph[roots[0]].size() > 0 &&
        cpu.supports(passes::matmul_problem(graph, graph[roots[0]])) == ir::Support::Library;
    backends.emplace_back(is_library ? "onednn" : "llvm");
  }
  return backends;
}

std::shared_ptr<const Executable> compile_graph(ir::Graph graph, Device device,
                                                const PlanSettings& settings,
                                                const AfterPass& after_pass) {
  if (device == Device::reference()) return reference::make_executable(std::move(graph));
  graph = optimise(std::move(graph), settings, after_pass);
  ir::Plan plan = [&] {
    const runtime::TimedEvent event(runtime::counters.plans, runtime::kPassEvent, "lower");
    return passes::make_plan(std::move(graph));
  }();
  const Cpu cpu(settings.threads);
  std::vector<std::unique_ptr<runtime::Kernel>> kernels;
  kernels.reserve(plan.steps.size());
  for (const ir::Step& step : plan.steps) kernels.push_back(cpu.compile(step));
  return std::make_shared<Executable>(std::move(plan), std::move(kernels));
}

std::shared_ptr<const Executable> build_executable(ir::Graph graph, Device device,
                                                   const PlanSettings& settings,
                                                   std::span<const ir::Parameter> parameters) {
  if (const auto folder = next_dump_folder())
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

std::string describe_cpu() {
  std::string text = cat(thread_count(), thread_count() == 1 ? " thread" : " threads");
  if constexpr (kWithLlvm) text += "; " + jit::version();
  if constexpr (kWithOneDnn) text += "; " + onednn::version();
  return text;
}

void clear_plans() {
  plans().clear();
  if constexpr (kWithLlvm) jit::clear_kernel_cache();
}

}  // namespace lazuli::frontend
