// Gives an activation that was spelt out its name again, so that it can become a post-op.
//
//   x * 0.5 * (1 + erf(x / sqrt(2)))  ->  gelu(x)          x * sigmoid(x)  ->  silu(x)
//
// The named op may round differently. So this happens only on what follows from a contraction,
// whose rounding is not promised either.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "passes/constants.hpp"
#include "passes/passes.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// Whether it is `value`, to within two ulp.
bool is_about(const Node& node, double value) {
  const std::optional<double> found = constant_value(node);
  if (!found || !is_floating(node.dtype)) return false;
  const double slack = node.dtype == DType::Float32 ? 0x1p-22 : 0x1p-51;
  return is_constant(node, value) || std::abs(*found / value - 1) <= slack;
}

// x, if the value is `op` on x and this number.
std::optional<ValueId> beside(const Graph& graph, std::optional<ValueId> id, Op op, double number) {
  if (!id || graph[*id].op != op) return std::nullopt;
  const ir::Operands& inputs = graph[*id].inputs;
  if (is_about(graph[inputs[1]], number)) return inputs[0];
  return op != Op::Div && is_about(graph[inputs[0]], number) ? std::optional(inputs[1])
                                                             : std::nullopt;
}

std::optional<ValueId> inside(const Graph& graph, std::optional<ValueId> id, Op op) {
  return id && graph[*id].op == op ? std::optional(graph[*id].inputs[0]) : std::nullopt;
}

// x, if the value is 1 + erf(x / sqrt(2)).
std::optional<ValueId> gated(const Graph& graph, ValueId id) {
  const std::optional<ValueId> scaled = inside(graph, beside(graph, id, Op::Add, 1), Op::Erf);
  const std::optional<ValueId> x = beside(graph, scaled, Op::Div, std::numbers::sqrt2);
  return x ? x : beside(graph, scaled, Op::Mul, std::numbers::sqrt2 / 2);
}

struct Activation {
  Op op;
  ValueId operand;
};

// What the product of these two is. The half may multiply either, or both together.
std::optional<Activation> match(const Graph& graph, ValueId one, ValueId other) {
  if (inside(graph, other, Op::Sigmoid) == one) return Activation{Op::Silu, one};
  const auto is_gelu = [&](std::optional<ValueId> x, std::optional<ValueId> gate) {
    return x && gate && gated(graph, *gate) == x;
  };
  if (const auto x = beside(graph, one, Op::Mul, 0.5); is_gelu(x, other))
    return Activation{Op::Gelu, *x};
  if (is_gelu(one, beside(graph, other, Op::Mul, 0.5))) return Activation{Op::Gelu, one};
  if (!is_about(graph[other], 0.5) || graph[one].op != Op::Mul) return std::nullopt;
  const ir::Operands& factors = graph[one].inputs;
  for (const int first : {0, 1}) {
    if (is_gelu(factors[first], factors[1 - first])) return Activation{Op::Gelu, factors[first]};
  }
  return std::nullopt;
}

}  // namespace

Graph find_activations(Graph graph, const Context& /*context*/) {
  if (std::ranges::none_of(graph.nodes, ir::is_contraction, &Node::op)) return graph;
  std::vector<bool> follows;
  for (Node& node : graph.nodes) {
    const bool passes_on = class_of(node.op) == ir::OpClass::Elementwise || node.op == Op::Reshape;
    follows.push_back(
        is_contraction(node.op) ||
        (passes_on && std::ranges::any_of(node.inputs, [&](ValueId id) { return follows[id]; })));
    for (std::size_t first = 0; first < 2 && node.op == Op::Mul; ++first) {
      const std::optional<Activation> found =
          match(graph, node.inputs[first], node.inputs[1 - first]);
      if (!found || !follows[found->operand]) continue;
      node.op = found->op;
      node.inputs = {found->operand};
    }
  }
  return graph;
}

}  // namespace lazuli::passes
