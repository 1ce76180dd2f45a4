#include "passes/joint_kernels.hpp"

#include <algorithm>

#include "ir/loop_program.hpp"

namespace lazuli::passes {

bool interleaves_pieces(const ir::Graph& graph, const ir::Node& node) {
  const std::int64_t pieces = std::ssize(node.inputs);
  if (node.op != ir::Op::Concat || pieces > ir::kMaxInterleaved || node.size() <= pieces)
    return false;
  const auto is_one_share = [&](ir::ValueId piece) {
    return graph[piece].size() * pieces == node.size();
  };
  return std::ranges::all_of(node.inputs, is_one_share) &&
         ir::element_count(ir::part(node.shape, node.attributes.axis(), node.shape.size())) ==
             pieces;
}

bool gathers_sorted(const ir::Graph& graph, const ir::Node& node) {
  if (node.op != ir::Op::GatherAlong) return false;
  const ir::Node& order = graph[node.inputs[1]];
  if (info(order.op).types != ir::TypeRule::Order ||
      order.attributes.axis() != node.attributes.axis())
    return false;
  const ir::Node& sorted = graph[order.inputs[0]];  // `legalize` may have made it a copy.
  return order.inputs[0] == node.inputs[0] ||
         (sorted.op == ir::Op::Copy && sorted.inputs[0] == node.inputs[0]);
}

}  // namespace lazuli::passes
