#include "passes/joint_kernels.hpp"

#include <algorithm>

#include "ir/loop_program.hpp"

namespace lazuli::passes {
namespace {

// How many, from the first on. It is at least 1.
std::size_t count_interleaved(std::span<const ir::Piece> pieces) {
  const ir::Layout& first = pieces[0].window;
  std::size_t count = 1;
  while (count < pieces.size() && std::cmp_less(count, ir::kMaxInterleaved) &&
         pieces[count].window.offset == first.offset + static_cast<std::int64_t>(count) &&
         pieces[count].window.shape == first.shape && pieces[count].window.strides == first.strides)
    ++count;
  for (std::size_t axis = first.shape.size(); count > 1 && axis-- > 0;) {
    if (first.shape[axis] > 1)
      return first.strides[axis] == static_cast<std::int64_t>(count) ? count : 1;
  }
  return 1;
}

}  // namespace

std::vector<std::vector<ir::Piece>> pieces_by_loop(
    const ir::Graph& graph, const ir::Node& node,
    const std::function<bool(ir::ValueId)>& is_opened) {
  const std::vector<ir::Piece> pieces = ir::pieces_of(graph, node, is_opened);
  std::vector<std::vector<ir::Piece>> loops;
  for (std::span rest(pieces); !rest.empty();) {
    const std::span own = rest.first(count_interleaved(rest));
    if (graph[own[0].value].size() > 0) loops.emplace_back(own.begin(), own.end());
    rest = rest.subspan(own.size());
  }
  return loops;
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
