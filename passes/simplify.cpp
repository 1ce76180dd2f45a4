// Algebra that changes no bit of any result, NaN and signed zero included.
//
//   reshape(reshape(x))  ->  reshape(x)         x * 1, x / 1, x - 0  ->  x
//   exp(broadcast(x))    ->  broadcast(exp(x))  x / 4                ->  x * 0.25
//   x - x, if x is sure to be finite  ->  0
//
// Only constants are matched. A user's scalars are parameters, whose values no pass sees.
#include <algorithm>
#include <cmath>
#include <optional>

#include "passes/builder.hpp"
#include "passes/constants.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// Whether a cast to `wide` and back restores every value.
bool round_trips(DType narrow, DType wide) {
  if (narrow == DType::Bool) return true;
  return itemsize(wide) > itemsize(narrow) && (is_floating(wide) || is_integer(narrow));
}

// Whether it is `where(abs(x) < limit, x, number)`, with a finite number.
bool is_finite(const Graph& graph, const Node& node) {
  if (node.op != Op::Where) return false;
  const Node& condition = graph[node.inputs[0]];
  if (condition.op != Op::Lt) return false;
  const Node& size = graph[condition.inputs[0]];
  return size.op == Op::Abs && size.inputs[0] == node.inputs[1] &&
         std::isfinite(constant_value(graph[node.inputs[2]]).value_or(NAN));
}

// The operand that the node merely passes on.
std::optional<ValueId> passed_on(const Graph& graph, const Node& node) {
  if (node.inputs.empty()) return std::nullopt;
  const ValueId first = node.inputs[0];
  const ValueId last = node.inputs.back();
  const Node& operand = graph[first];
  if (class_of(node.op) == ir::OpClass::View) {
    const ir::Layout layout = ir::view_layout(node, operand.shape);
    // The shapes come last, or a transpose would make a condition of its not being square.
    const bool same = layout.is_row_major() && layout.offset == 0 && node.shape == operand.shape;
    return same ? std::optional(first) : std::nullopt;
  }
  switch (node.op) {
    case Op::StopGradient: return first;
    case Op::Cast:
      if (operand.dtype == node.dtype) return first;
      if (operand.op == Op::Cast && graph[operand.inputs[0]].dtype == node.dtype &&
          round_trips(node.dtype, operand.dtype)) {
        return operand.inputs[0];
      }
      break;
    case Op::Neg:
    case Op::Not:
      if (operand.op == node.op) return operand.inputs[0];
      break;
    case Op::Abs:
    case Op::Relu:
      if (operand.op == node.op) return first;
      break;
    case Op::Add:  // -0 + +0 is +0, so only -0 is neutral.
      if (is_constant(graph[last], -0.0)) return first;
      if (is_constant(operand, -0.0)) return last;
      break;
    case Op::Sub:
      if (is_constant(graph[last], 0.0)) return first;
      break;
    case Op::Mul:
      if (is_constant(operand, 1)) return last;
      [[fallthrough]];
    case Op::Div:
      if (is_constant(graph[last], 1)) return first;
      break;
    case Op::Where:
      if (node.inputs[1] == last) return last;
      break;
    case Op::Concat:
      if (node.inputs.size() == 1) return first;
      break;
    default: break;
  }
  return std::nullopt;
}

// Two views of one kind in a row are one.
void merge_views(const Graph& graph, Node& node) {
  const Node& inner = graph[node.inputs[0]];
  if (inner.op != node.op || node.op == Op::Unfold || node.size() == 0) return;
  if (node.op == Op::Transpose) {
    node.attributes =
        ir::Attributes::of_axes(ir::permuted(inner.attributes.axes(), node.attributes.axes()));
  } else if (node.op == Op::Slice) {
    const ir::Window first = inner.attributes.window();
    ir::Window window = node.attributes.window();
    for (std::size_t i = 0; i < node.shape.size(); ++i) {
      window.start[i] = first.start[i] + window.start[i] * first.step[i];
      window.step[i] = node.shape[i] == 1 ? 1 : window.step[i] * first.step[i];
    }
    node.attributes = ir::Attributes::of_window(window);
  }
  node.inputs = inner.inputs;
}

// Elementwise ops broadcast by themselves. The node may end up smaller than it was.
void bypass_broadcasts(const Graph& graph, Node& node) {
  const auto is_broadcast = [&](ValueId id) { return graph[id].op == Op::Broadcast; };
  if (node.op == Op::Copy || std::ranges::none_of(node.inputs, is_broadcast)) return;
  node.shape = {};
  for (ValueId& input : node.inputs) {
    if (is_broadcast(input)) input = graph[input].inputs[0];
    node.shape = ir::broadcast_shapes(node.shape, graph[input].shape).value_or(Sizes{});
  }
}

void use_constants(Graph& graph, Node& node) {
  const Node& last = graph[node.inputs.back()];
  const std::optional<double> value = constant_value(last);
  if (!value) return;
  if (node.op == Op::Cast) {
    node.attributes =
        ir::Attributes::of_bits(ir::convert_bits(last.attributes.bits(), last.dtype, node.dtype));
    node.op = Op::Constant;
    node.inputs = {};
  } else if (node.op == Op::Maximum && node.dtype != DType::Bool && is_constant(last, 0.0)) {
    node.op = Op::Relu;
    node.inputs = {node.inputs[0]};
  } else if (node.op == Op::Div) {
    int exponent = 0;
    const ir::Bits inverse = ir::encode(1 / *value, node.dtype);
    if (std::abs(std::frexp(*value, &exponent)) == 0.5 &&
        ir::decode<double>(inverse, node.dtype) * *value == 1) {
      node.op = Op::Mul;
      node.inputs[1] = Builder(graph, node.where).constant(inverse, node.dtype);
    }
  }
}

ValueId add_simplified(Graph& graph, Node node) {
  if (class_of(node.op) == ir::OpClass::View) merge_views(graph, node);
  if (const auto same = passed_on(graph, node)) return *same;
  if (node.op == Op::Sub && node.inputs[0] == node.inputs[1] &&
      is_finite(graph, graph[node.inputs[0]]))
    return Builder(graph, node.where).constant(0, node.dtype);
  if (class_of(node.op) == ir::OpClass::Elementwise) use_constants(graph, node);
  return graph.add(std::move(node));
}

}  // namespace

Graph simplify(Graph graph, const Context& /*context*/) {
  return rewrite(std::move(graph), [](Graph& result, Node node, ValueId /*id*/) {
    const Sizes shape = node.shape;
    const SourceLocation where = node.where;
    if (class_of(node.op) == ir::OpClass::Elementwise) bypass_broadcasts(result, node);
    return Builder(result, where).broadcast(add_simplified(result, std::move(node)), shape);
  });
}

}  // namespace lazuli::passes
