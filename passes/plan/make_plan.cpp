#include "passes/plan/make_plan.hpp"

#include <algorithm>
#include <map>

#include "passes/plan/bands.hpp"
#include "passes/plan/growth.hpp"
#include "passes/plan/lower.hpp"
#include "passes/plan/plan_memory.hpp"
#include "passes/strided.hpp"
#include "passes/twin_loops.hpp"

namespace lazuli::passes {

namespace {

// Those are generated, as loops are.
bool is_fused_product(const ir::Graph& graph, const std::vector<ir::ValueId>& roots) {
  if (!is_contraction(graph[roots[0]].op)) return false;
  return roots.size() > 1 || std::ranges::any_of(graph[roots[0]].inputs, [&](ir::ValueId input) {
           const ir::Node& base = graph[as_strided(graph, input).base];
           return !base.is_stored() && !is_leaf(base.op);
         });
}

}  // namespace

ir::Plan make_plan(ir::Graph graph, std::vector<ir::Step> steps, const ir::Target& target,
                   bool forms_bands, std::optional<ir::LoopForm> body) {
  ir::Plan plan;
  plan.graph = std::move(graph);
  if (forms_bands) {
    form_product_bands(plan, std::move(steps), target);
    form_loop_bands(plan, target);
  } else {
    plan.set_steps(std::move(steps));
  }
  std::map<const ir::Work*, ir::Choice> chosen;
  for (ir::Step& step : plan.steps) {
    const ir::Work& work = step.running_work();
    const auto [choice, is_new] = chosen.try_emplace(&work);
    if (is_new)
      choice->second =
          (step.tile ? target.choose_for_tile(work) : target.choose(work)).value_or(ir::Choice{});
    step.choice = choice->second;
  }
  target.revise_choices(plan.steps);
  if (!body) pair_twin_loops(plan, target);
  plan_memory(plan, target.largest_buffer(), body);
  if (!body) mark_growth(plan);
  return plan;
}

std::vector<std::string_view> kernel_backends(const ir::Graph& graph, const ir::Target& target) {
  std::vector<std::string_view> backends;
  for (const std::vector<ir::ValueId>& roots : ir::kernel_roots(graph)) {
    const ir::Node* root = roots.empty() ? nullptr : &graph[roots[0]];
    if (root != nullptr && is_sort_of_values(graph, *root)) root = &graph[root->inputs[1]];
    if (root != nullptr && root->op == ir::Op::Result &&
        is_factorization(graph[root->inputs[0]].op))
      root = &graph[root->inputs[0]];
    if (root != nullptr && root->op == ir::Op::Result) {
      const bool is_generated = graph[root->inputs[0]].boundary == ir::Boundary::InRegisters;
      backends.push_back(is_generated ? loop_backend(target) : ir::kStepsMethod.backend);
      continue;
    }
    const bool is_call = root != nullptr && !is_fusible(root->op) &&
                         class_of(root->op) != ir::OpClass::Assemble &&
                         root->op != ir::Op::SegmentSum &&
                         (root->size() > 0 || is_collective(root->op) || is_library(root->op)) &&
                         !is_fused_product(graph, roots);
    const auto choice = is_call ? target.choose(call_of(graph, *root)) : std::nullopt;
    backends.push_back(choice ? choice->method.backend : loop_backend(target));
  }
  return backends;
}

std::string_view loop_backend(const ir::Target& target) {
  return target.choose(ir::LoopProgram{})->method.backend;
}

}  // namespace lazuli::passes
