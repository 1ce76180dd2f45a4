// A decoder's cache of keys gets a few more on each call, along an axis in its middle, so each
// head's keys would have to move. With that axis first, the new ones come after all the old.
//
//   %2 = concat %0, %1 axes=[2]    ->    %2 = transpose %0; %3 = transpose %1
//   return %2                            %4 = concat %2, %3 axes=[0]; %5 = transpose %4
//                                        return %5
//
// The caller gets %5 without a copy, as a buffer that knows its order (runtime/storage.hpp). When
// that comes back as %0, it is %2 already, and %4 is written at its end (passes/plan/growth.cpp).
#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// Any other reader would have to put the elements back in order, which costs the copy that this
// saves. So it is only for what a matmul reads.
std::vector<bool> find_factors(const Graph& graph) {
  std::vector<bool> is_factor(graph.nodes.size());
  for (ValueId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    const bool passes_on = class_of(node.op) == ir::OpClass::View || node.op == Op::Cast ||
                           node.op == Op::Mul || node.op == Op::Div;
    if (node.op != Op::Matmul && !(passes_on && is_factor[id])) continue;
    for (const ValueId input : node.inputs) is_factor[input] = true;
  }
  return is_factor;
}

bool is_cache(const Graph& graph, const Node& node) {
  if (node.op != Op::Concat || graph[node.inputs[0]].op != Op::Input) return false;
  const auto axis = static_cast<std::size_t>(node.attributes.axis());
  const Size run = ir::element_count(ir::part(node.shape, axis + 1, node.shape.size()));
  return ir::element_count(ir::part(node.shape, 0, axis)) > 1 &&
         run * itemsize(node.dtype) >= ir::kCacheLineBytes &&
         ir::mostly_keeps(node, graph[node.inputs[0]]);
}

ValueId add_turned(Graph& graph, Node concat) {
  Builder builder(graph, concat.where);
  const ir::Dims order = ir::with_axis_first(concat.shape.size(), concat.attributes.axis());
  const auto transposed = [&](ValueId value, const ir::Dims& axes) {
    return builder.add(Op::Transpose, ir::permuted(builder.shape(value), axes), {value},
                       ir::Attributes::of_axes(axes));
  };
  for (ValueId& piece : concat.inputs) piece = transposed(piece, order);
  concat.shape = ir::permuted(concat.shape, order);
  concat.attributes = ir::Attributes::of_axis(0);
  concat.boundary = ir::Boundary::Cache;
  return transposed(graph.add(std::move(concat)), ir::inverse_order(order));
}

}  // namespace

Graph turn_caches(Graph graph, const Context& context) {
  std::vector<ValueId> caches;
  for (const auto* list : {&graph.outputs, &graph.wanted}) {
    for (const ValueId id : *list) {
      if (id != ir::kNoValue && is_cache(graph, graph[id])) caches.push_back(id);
    }
  }
  if (caches.empty() || context.body_states || !context.target.turns_results()) return graph;
  const std::vector<bool> is_factor = find_factors(graph);
  std::ranges::sort(caches);
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    return is_factor[id] && std::ranges::binary_search(caches, id)
               ? add_turned(result, std::move(node))
               : result.add(std::move(node));
  });
}

}  // namespace lazuli::passes
