// A plan, for people to read.
#include "frontend/evaluate.hpp"
#include "frontend/planner.hpp"
#include "frontend/record.hpp"
#include "ir/print.hpp"
#include "lazuli/eval.hpp"

namespace lazuli::frontend {
namespace {

std::string describe_kernel(const ir::Graph& graph, const std::vector<ir::ValueId>& roots) {
  std::string out;
  for (const ir::ValueId id : ir::kernel_values(graph, roots).computed) {
    const SourceLocation where = graph[id].where;
    out += cat("    ", ir::print_node(graph, id), where.line() > 0 ? cat("  # ", where) : "", '\n');
  }
  for (const ir::ValueId root : roots) {
    out += cat("    stores %", root, ": ", info(graph[root].boundary).reason, '\n');
  }
  return out;
}

std::string describe(const runtime::Executable& executable, Device device) {
  const ir::Plan& plan = executable.plan();
  const ir::Graph& graph = plan.graph;
  std::string out = cat("plan for ", device.name(), ": ", plan.steps.size(),
                        plan.steps.size() == 1 ? " launch, " : " launches, ",
                        format_bytes(plan.peak_bytes()), " at its peak\n");
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    if (is_leaf(graph[id].op)) out += cat("  ", ir::print_node(graph, id), '\n');
  }
  const std::vector<std::vector<ir::ValueId>> roots = ir::kernel_roots(graph);
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const int number = plan.steps[i].kernel;
    if (i > 0 && plan.steps[i - 1].kernel == number) continue;
    const runtime::Kernel& kernel = executable.kernel(i);
    out += cat("  kernel ", number, ", ", kernel.backend(), " (", kernel.implementation(), ")\n",
               describe_kernel(graph, roots[number]));
  }
  return out;
}

}  // namespace
}  // namespace lazuli::frontend

std::string lazuli::detail::plan_text(std::span<const NDArray> arrays) {
  using namespace frontend;
  const Operation operation("plan_text", SourceLocation::unknown());
  std::vector<NodePtr> pending = nodes_of(arrays);
  std::erase_if(pending, [](const NodePtr& node) { return node->is_evaluated(); });
  std::string out = pending.empty() ? "nothing is pending\n" : "";
  while (!pending.empty()) {
    const Device device = pending[0]->device;
    const auto others = std::ranges::stable_partition(
        pending, [&](const NodePtr& node) { return node->device == device; });
    // Built afresh, since a cached plan has the source lines of the graph that first needed it.
    ir::Graph graph = Capture(std::span(pending.begin(), others.begin())).graph();
    out += describe(*build_executable(std::move(graph), device, PlanSettings::current()), device);
    pending.erase(pending.begin(), others.begin());
  }
  return out;
}
