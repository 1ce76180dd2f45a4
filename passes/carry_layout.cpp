// A convolution has its channels last, so one that the user wrote with the channels first stands
// between two transposes. This pass moves the second down through the ops that follow, until it
// meets the first of the next convolution and both vanish.
//
//   %3 = transpose (conv ...)                 %4 = relu (conv ...)
//   %4 = relu %3                     ->       %6 = conv %4, ...
//   %6 = conv (transpose %4), ...
//
// It does the same for attention whose keys are not the last axis.
#include <algorithm>
#include <optional>
#include <unordered_set>

#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/turned_scores.hpp"

namespace lazuli::passes {
namespace {

using ir::Dims;
using ir::Graph;
using ir::Node;
using ir::Op;
using ir::OpClass;
using ir::ValueId;

bool is_convolution(const Node& node) {
  return node.op == Op::Conv || node.op == Op::ConvTranspose;
}

// The order that `order` leaves among the axes that a reduction does not drop.
Dims order_without(const Dims& order, const Dims& dropped) {
  Dims kept;
  for (const std::int64_t axis : order) {
    if (ir::contains(dropped, axis)) continue;
    kept.push_back(axis -
                   std::ranges::count_if(dropped, [&](std::int64_t gone) { return gone < axis; }));
  }
  return kept;
}

// The node's attributes, for operands that have its axis i at order[i].
ir::Attributes reordered_attributes(const Node& node, const Dims& order) {
  const ir::AttributeKind kind = info(node.op).attributes;
  if (kind == ir::AttributeKind::Window) {
    const auto [start, step] = node.attributes.window();
    const Dims back = ir::inverse_order(order);
    return ir::Attributes::of_window({ir::permuted(start, back), ir::permuted(step, back)});
  }
  if (kind == ir::AttributeKind::Sliding) {
    const auto [axes, step, dilation] = node.attributes.sliding();
    return ir::Attributes::of_sliding({ir::permuted(order, axes), step, dilation});
  }
  if (kind != ir::AttributeKind::Axes) return node.attributes;
  Dims axes = ir::permuted(order, node.attributes.axes());
  std::ranges::sort(axes);
  return ir::Attributes::of_axes(axes);
}

class LayoutCarrier {
 public:
  ValueId add(Graph& graph, Node node, bool is_turned_score) {
    if (is_turned_score && node.op == Op::Matmul) return turn_product(graph, node);
    if (node.op == Op::Transpose && carried_.contains(node.inputs[0])) {
      const Node& inner = graph[node.inputs[0]];
      return carry(graph, inner.inputs[0],
                   ir::permuted(inner.attributes.axes(), node.attributes.axes()), node.where);
    }
    if (node.op == Op::Transpose && (is_turned_score || is_convolution(graph[node.inputs[0]]))) {
      return carry(graph, node.inputs[0], node.attributes.axes(), node.where);
    }
    const std::optional<Dims> order = order_to_carry(graph, node);
    return order ? move_above(graph, std::move(node), *order) : graph.add(std::move(node));
  }

 private:
  ValueId carry(Graph& graph, ValueId value, const Dims& order, SourceLocation where) {
    if (std::ranges::is_sorted(order)) return value;
    const ValueId id = Builder(graph, where)
                           .add(Op::Transpose, ir::permuted(graph[value].shape, order), {value},
                                ir::Attributes::of_axes(order));
    carried_.insert(id);
    return id;
  }

  // a @ b is the transpose of b^T @ a^T.
  ValueId turn_product(Graph& graph, const Node& node) {
    Builder builder(graph, node.where);
    const auto turned = [](std::size_t rank) {
      Dims order = ir::counting(0, static_cast<std::int64_t>(rank));
      std::swap(order[rank - 2], order[rank - 1]);
      return order;
    };
    ir::Operands operands{node.inputs[1], node.inputs[0]};
    for (ValueId& operand : operands)
      operand = builder.transpose(operand, turned(builder.shape(operand).size()));
    const Dims order = turned(node.shape.size());
    return carry(graph, builder.add(Op::Matmul, ir::permuted(node.shape, order), operands), order,
                 node.where);
  }

  // That of the operand whose layout the node should take over, if it can.
  [[nodiscard]] std::optional<Dims> order_to_carry(const Graph& graph, const Node& node) const {
    const OpClass kind = class_of(node.op);
    const bool is_lookup = node.op == Op::Gather && graph[node.inputs[1]].shape.size() == 1;
    if (node.op == Op::Copy ||
        (kind != OpClass::Elementwise && kind != OpClass::Reduce && kind != OpClass::Assemble &&
         node.op != Op::Slice && node.op != Op::Unfold && !is_lookup)) {
      return std::nullopt;
    }
    for (const ValueId input : node.inputs) {
      const bool is_whole = kind != OpClass::Elementwise || graph[input].shape == node.shape;
      if (carried_.contains(input) && is_whole) return graph[input].attributes.axes();
    }
    return std::nullopt;
  }

  // Axis i of the node is axis order[i] of what replaces it.
  ValueId move_above(Graph& graph, Node node, Dims order) {
    Builder builder(graph, node.where);
    const std::size_t rank = order.size();
    const Dims back = ir::inverse_order(order);
    for (ValueId& input :
         std::span(node.inputs.data(), node.op == Op::Gather ? 1 : node.inputs.size())) {
      if (builder.shape(input).empty()) continue;
      input = builder.transpose(builder.reshape(input, ir::with_rank(builder.shape(input), rank)),
                                back);
    }
    node.attributes = reordered_attributes(node, order);
    if (node.shape.size() < rank) order = order_without(order, node.attributes.axes());
    order = ir::joined(
        {order, ir::counting(std::ssize(order), std::ssize(node.shape))});  // An unfold's new axes.
    node.shape = ir::permuted(node.shape, ir::inverse_order(order));
    const SourceLocation where = node.where;
    return carry(graph, graph.add(std::move(node)), order, where);
  }

  std::unordered_set<ValueId> carried_;  // The transposes that are on their way down.
};

}  // namespace

Graph carry_layout(Graph graph, const Context& context) {
  const auto turned =
      context.target.fuses_products() ? find_turned_scores(graph) : std::unordered_set<ValueId>();
  if (turned.empty() && std::ranges::none_of(graph.nodes, is_convolution)) return graph;
  LayoutCarrier carrier;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    return carrier.add(result, std::move(node), turned.contains(id));
  });
}

}  // namespace lazuli::passes
