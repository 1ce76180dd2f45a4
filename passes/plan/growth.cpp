#include "passes/plan/growth.hpp"

#include <algorithm>

namespace lazuli::passes {
namespace {

using ir::Node;
using ir::Op;

// The input whose elements are the first of the result, in the order that it has or in a turned
// one.
std::optional<ir::Growth> head_of(const ir::Graph& graph, const Node& concat) {
  if (concat.op != Op::Concat ||
      ir::element_count(ir::part(concat.shape, 0, concat.attributes.axis())) != 1)
    return std::nullopt;
  const auto is_opened = [&](ir::ValueId id) { return !graph[id].is_stored(); };
  const Node* head =
      &graph[ir::strip_reshapes(graph, ir::pieces_of(graph, concat, is_opened)[0].value)];
  if (!ir::mostly_keeps(concat, *head)) return std::nullopt;
  ir::Turn turn;
  if (concat.boundary == ir::Boundary::Cache && head->op == Op::Transpose && !head->is_stored()) {
    const std::int64_t axis = head->attributes.axes()[0];
    head = &graph[head->inputs[0]];
    turn = ir::Turn::of(head->shape, axis, head->dtype);
  }
  if (head->op != Op::Input) return std::nullopt;
  return ir::Growth{static_cast<std::size_t>(head->attributes.parameter()), turn};
}

}  // namespace

void mark_growth(ir::Plan& plan) {
  std::vector<bool> grows;  // By input.
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    ir::Step& step = plan.steps[i];
    const ir::Slot& slot = plan.slots[step.buffers.back()];
    if (slot.kind != ir::Slot::Kind::Result || step.tile ||
        (i > 0 && plan.steps[i - 1].kernel == step.kernel))
      continue;
    ir::Result& result = plan.results[slot.index];
    const Node& node = plan.graph[step.buffers.back()];
    const std::optional<ir::Growth> growth = head_of(plan.graph, node);
    if (!growth || result.donor) continue;
    // Its last reader may write another value over it.
    const ir::Step& last = plan.steps[plan.last_step[step.buffers.back()]];
    const auto takes_its_place = [&](ir::ValueId id) {
      return id != step.buffers.back() && plan.slots[id] == slot;
    };
    if (std::ranges::any_of(std::span(last.buffers).subspan(last.first_written), takes_its_place))
      continue;
    result.growth = growth;
    step.copies_head = true;
    grows.resize(std::max(grows.size(), growth->input + 1));
    grows[growth->input] = true;
  }
  for (ir::Result& result : plan.results) {
    if (result.donor && *result.donor < grows.size() && grows[*result.donor]) result.donor.reset();
  }
}

}  // namespace lazuli::passes
