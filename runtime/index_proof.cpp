#include "runtime/index_proof.hpp"

#include <algorithm>

#include "ir/control.hpp"
#include "ir/ranges.hpp"
#include "runtime/executable.hpp"

namespace lazuli::runtime {

using ir::Op;
using ir::ValueId;

IndexProof::IndexProof(const ir::Plan& plan) {
  const ir::Graph& graph = plan.graph;
  std::vector<bool> is_needed(graph.nodes.size());
  for (ValueId id = graph.size(); id-- > 0;) {
    const ir::Node& node = graph[id];
    if (is_control(node.op) && ir::may_fail(node.op, node.attributes)) is_possible_ = false;
    if (class_of(node.op) == ir::OpClass::Gather && node.size() > 0) {
      gathers_.push_back(id);
      is_needed[node.inputs[1]] = true;
    }
    if (!is_needed[id]) continue;
    sources_.push_back(id);
    if (!ir::range_follows_inputs(node.op, node.dtype)) continue;
    for (const ValueId input : node.inputs) is_needed[input] = true;
  }
  std::ranges::reverse(sources_);
}

bool IndexProof::holds(const ir::Graph& graph, std::span<const Binding> inputs,
                       std::span<const ir::Bits> scalars) const {
  if (!is_possible_) return false;
  std::vector<ir::Range> ranges;
  const auto range_of = [&](ValueId id) {
    const auto found = std::ranges::lower_bound(sources_, id);
    return found != sources_.end() && *found == id ? ranges[found - sources_.begin()] : ir::Range{};
  };
  for (const ValueId id : sources_) {
    const ir::Node& node = graph[id];
    if (node.op == Op::Input) {
      ranges.push_back(inputs[node.attributes.parameter()].storage->range(node.dtype));
    } else if (is_number(node.op)) {
      ranges.push_back(ir::range_of_number(
          node.op == Op::Constant ? node.attributes.bits() : scalars[node.attributes.parameter()],
          node.dtype));
    } else {
      ir::RangeOperands operands;
      for (const ValueId input : node.inputs)
        operands.push_back({range_of(input), graph[input].dtype, graph[input].size() == 0});
      const std::int64_t positions = node.op == Op::Iota ? node.size()
                                     : info(node.op).types == ir::TypeRule::Order
                                         ? graph[node.inputs[0]].shape[node.attributes.axis()]
                                         : ir::Size(0);
      ranges.push_back(ir::range_of_result(node.op, node.dtype, operands, positions));
    }
  }
  return std::ranges::all_of(gathers_, [&](ValueId id) {
    const ir::Node& gather = graph[id];
    return range_of(gather.inputs[1])
        .indexes(graph[gather.inputs[0]].shape[gather.attributes.axis()]);
  });
}

}  // namespace lazuli::runtime
