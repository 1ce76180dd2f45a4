#include "frontend/planner.hpp"

#include "backends/llvm/backend.hpp"
#include "backends/onednn/backend.hpp"
#include "backends/reference/reference.hpp"
#include "lazuli/settings.hpp"
#include "passes/pipeline.hpp"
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

PlanSettings PlanSettings::current() { return {thread_count(), fusion_enabled()}; }

std::int64_t device_key(Device device) { return device == Device::cpu() ? 0 : 1; }

std::shared_ptr<const Executable> build_executable(ir::Graph graph, Device device,
                                                   const PlanSettings& settings) {
  if (device == Device::reference()) return reference::make_executable(std::move(graph));
  const Cpu cpu(settings.threads);
  ir::Plan plan = [&] {
    const runtime::TimedEvent event(runtime::counters.plans);
    return passes::make_plan(std::move(graph), {cpu, settings.fuse});
  }();
  std::vector<std::unique_ptr<runtime::Kernel>> kernels;
  kernels.reserve(plan.steps.size());
  for (const ir::Step& step : plan.steps) kernels.push_back(cpu.compile(step));
  return std::make_shared<Executable>(std::move(plan), std::move(kernels));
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
  if constexpr (kWithLlvm) jit::clear_kernel_cache();
}

}  // namespace lazuli::frontend
