#include "passes/pipeline.hpp"

#include <array>
#include <string_view>

#include "ir/verify.hpp"
#include "passes/lower.hpp"
#include "passes/plan_memory.hpp"

namespace lazuli::passes {
namespace {

struct Pass {
  std::string_view name;
  ir::Graph (*run)(ir::Graph, const Context&);
  bool only_fuses = false;
};

constexpr auto kPipeline = std::to_array<Pass>({
    {"simplify", simplify},
    {"cse", share_subexpressions},
    // After simplify, which would fold away the copies that this inserts.
    {"legalize", legalize},
    // Before fusion, which counts uses.
    {"dce", remove_dead_code},
    // Before loop fusion, which would take the epilogues for itself.
    {"post_ops", fuse_post_ops, true},
    {"fuse_loops", fuse_loops},
    {"merge_kernels", merge_kernels, true},
    {"schedule", schedule},
});

void verify(const ir::Graph& graph, std::string_view stage) {
  if (const auto fault = ir::check_graph(graph)) internal_error(cat("after ", stage, ", ", *fault));
}

}  // namespace

ir::Plan make_plan(ir::Graph graph, const Context& context) {
  verify(graph, "recording");
  for (const Pass& pass : kPipeline) {
    if (pass.only_fuses && !context.fuse) continue;
    graph = pass.run(std::move(graph), context);
    verify(graph, pass.name);
  }
  ir::Plan plan;
  plan.steps = lower(graph);
  plan.graph = std::move(graph);
  plan_memory(plan);
  return plan;
}

}  // namespace lazuli::passes
