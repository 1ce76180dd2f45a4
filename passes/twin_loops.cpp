#include "passes/twin_loops.hpp"

#include <algorithm>

namespace lazuli::passes {
namespace {

// Null unless the value is a result of a scan that has rows, launches kernels and cannot fail.
const ir::Node* stepped_scan_of(const ir::Graph& graph, ir::ValueId id) {
  if (graph[id].op != ir::Op::Result) return nullptr;
  const ir::Node& loop = graph[graph[id].inputs[0]];
  return loop.op == ir::Op::Scan && loop.shape.size() == 2 &&
                 loop.boundary != ir::Boundary::InRegisters &&
                 !ir::may_fail(loop.op, loop.attributes)
             ? &loop
             : nullptr;
}

}  // namespace

bool are_twin_loops(const ir::Graph& graph, ir::ValueId one, ir::ValueId other) {
  const ir::Node *a = stepped_scan_of(graph, one), *b = stepped_scan_of(graph, other);
  const auto is_alike = [](const ir::Node& x, const ir::Node& y) {
    return x.op == y.op && x.shape == y.shape;
  };
  return a != nullptr && b != nullptr &&
         std::ranges::equal(ir::bodies_of(*a)[0].nodes, ir::bodies_of(*b)[0].nodes, is_alike) &&
         a->shape == b->shape;
}

void pair_twin_loops(ir::Plan& plan, const ir::Target& target) {
  for (std::size_t i = 0; i + 1 < plan.steps.size(); ++i) {
    ir::Step& step = plan.steps[i];
    const ir::Step& next = plan.steps[i + 1];
    const ir::Control *one = ir::control_in(step.work), *other = ir::control_in(next.work);
    if (one == nullptr || other == nullptr) continue;
    const std::span results = std::span(step.buffers).subspan(step.first_written);
    step.runs_beside_next = are_twin_loops(plan.graph, step.buffers.back(), next.buffers.back()) &&
                            std::ranges::find_first_of(results, next.buffers) == results.end() &&
                            target.runs_side_by_side(*one, *other);
    if (step.runs_beside_next) ++i;
  }
}

}  // namespace lazuli::passes
