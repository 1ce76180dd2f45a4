#include "frontend/driver/assembler.hpp"

#include "backends/registry.hpp"
#include "ir/verify_plan.hpp"
#include "passes/plan/lower.hpp"
#include "passes/plan/make_plan.hpp"

namespace lazuli::frontend {

Assembler::Assembler(Device device, const PlanSettings& settings)
    : backend_(
          backends::backend_of(device, settings.threads, *settings.thresholds, settings.products)),
      place_(backends::place_of(device)),
      settings_(settings) {}

std::vector<ir::Step> Assembler::lower(const ir::Graph& fused) const {
  return passes::lower(fused, *backend_, passes::fuses_loops(settings_.disabled));
}

ir::Plan Assembler::plan(ir::Graph graph, std::vector<ir::Step> steps) const {
  return passes::make_plan(std::move(graph), std::move(steps), *backend_,
                           passes::fuses_loops(settings_.disabled));
}

std::shared_ptr<const runtime::Executable> Assembler::executable(ir::Plan plan,
                                                                 const Kernels& known) const {
  runtime::Kernels kernels(plan.steps.size());
  std::vector<std::size_t> missing;
  std::map<const ir::Work*, std::size_t> places;  // Among those.
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const ir::Step& step = plan.steps[i];
    const auto found = known.find(&step.running_work());
    if (found != known.end() && found->second.first == step.choice.method) {
      kernels[i] = found->second.second;
    } else if (places.try_emplace(&step.running_work(), missing.size()).second) {
      missing.push_back(i);
    }
  }
  const runtime::Kernels made = backend_->compile(plan, missing);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (!kernels[i]) kernels[i] = made[places.at(&plan.steps[i].running_work())];
  }
  return std::make_shared<runtime::Executable>(std::move(plan), std::move(kernels), place_,
                                               settings_.threads);
}

void verify(const ir::Plan& plan) {
  if (const auto fault = ir::check_plan(plan)) internal_error(cat("in the plan, ", *fault));
}

}  // namespace lazuli::frontend
