// Exporters write heads that share their keys by repeating the keys. No strides describe that, so
// the repeats would be copied. The heads of a group are instead more rows of one matrix.
//
//   q[9,m,d] @ reshape(broadcast(k[3,1,d,n]))    ->    reshape(reshape(q)[3,3m,d] @ k[3,d,n])
#include <algorithm>

#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// The operand of a conversion or of a scaling, which may as well come before the repeats.
std::optional<ValueId> scaled_by(const Graph& graph, const Node& node) {
  const bool scales = (node.op == Op::Mul || node.op == Op::Div) &&
                      graph[node.inputs[1]].size() == 1 &&
                      graph[node.inputs[0]].shape == node.shape;
  return scales || node.op == Op::Cast ? std::optional(node.inputs[0]) : std::nullopt;
}

// How often a broadcast below these views repeats each element.
Size repeats_below(const Graph& graph, ValueId id) {
  while (graph[id].op == Op::Reshape || graph[id].op == Op::Transpose) id = graph[id].inputs[0];
  const Node& node = graph[id];
  return node.op == Op::Broadcast && node.size() > 0 ? node.size() / graph[node.inputs[0]].size()
                                                     : Size(1);
}

// One matrix of each group, if the value's matrices are equal within groups of this many.
std::optional<ValueId> without_repeats(Graph& graph, ValueId id, Size group) {
  Builder builder(graph, graph[id].where);
  if (const std::optional<ValueId> operand = scaled_by(graph, graph[id])) {
    const std::optional<ValueId> few = without_repeats(graph, *operand, group);
    if (!few) return std::nullopt;
    Node node = graph[id];
    node.inputs[0] = *few;
    node.shape = builder.shape(*few);
    return graph.add(std::move(node));
  }
  Sizes shape = builder.shape(id);
  const std::size_t heads = shape.size() - 3;
  shape[heads] /= group;
  Sizes split = shape;
  split.insert(split.begin() + heads + 1, group);
  const ValueId groups = builder.reshape(id, split);
  if (as_strided(graph, groups).layout.strides[heads + 1] != 0) {
    graph.nodes.pop_back();
    return std::nullopt;
  }
  split[heads + 1] = 1;
  const ir::Window first{Sizes(split.size(), 0), ir::Dims(split.size(), 1)};
  return builder.reshape(builder.add(Op::Slice, split, {groups}, ir::Attributes::of_window(first)),
                         shape);
}

ValueId add_matmul(Graph& graph, Node node) {
  ValueId views = node.inputs[1];
  while (const std::optional<ValueId> operand = scaled_by(graph, graph[views])) views = *operand;
  const Size group = repeats_below(graph, views);
  const std::size_t rank = node.shape.size(), heads = rank - 3;
  const auto has_all_heads = [&](ValueId id) {
    return graph[id].shape[heads] == node.shape[heads];
  };
  const bool may_share = group > 1 && rank >= 3 && rank < ir::kMaxRank && node.size() > 0 &&
                         node.shape[heads] % group == 0 && node.shape[heads] > group &&
                         std::ranges::all_of(node.inputs, has_all_heads);
  const auto shared = may_share ? without_repeats(graph, node.inputs[1], group) : std::nullopt;
  if (!shared) return graph.add(std::move(node));

  Builder builder(graph, node.where);
  const auto stacked = [&](Sizes shape) {
    shape[heads] /= group;
    shape[heads + 1] *= group;
    return shape;
  };
  const ValueId rows = builder.reshape(node.inputs[0], stacked(builder.shape(node.inputs[0])));
  return builder.reshape(builder.add(Op::Matmul, stacked(node.shape), {rows, *shared}), node.shape);
}

}  // namespace

Graph share_heads(Graph graph, const Context& /*context*/) {
  const auto merges_repeats = [&](const Node& node) {
    return node.op == Op::Reshape && graph[node.inputs[0]].op == Op::Broadcast;
  };
  if (std::ranges::none_of(graph.nodes, merges_repeats)) return graph;
  return rewrite(std::move(graph), [](Graph& result, Node node, ValueId /*id*/) {
    return node.op == Op::Matmul ? add_matmul(result, std::move(node))
                                 : result.add(std::move(node));
  });
}

}  // namespace lazuli::passes
