// Rewrites what no backend runs into what one does.
//
//   an empty value, or a reduction or matmul over no elements  ->  a broadcast constant
//   a matmul of a narrow type                                  ->  casts around a wider one
//   a matmul on strides that the library refuses               ->  a copy of the operand first
//   a generated matmul with one row or column                  ->  sum(a * b), which fuses
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

ValueId add_filled(Graph& graph, const Node& like, ir::Bits bits) {
  return add_view(graph, Op::Broadcast, add_constant(graph, bits, like.dtype), like.shape,
                  like.where);
}

ValueId add_unary(Graph& graph, Op op, ValueId value, DType dtype, SourceLocation where) {
  return graph.add({op, dtype, graph[value].shape, {value}, {}, where});
}

// (..., M, K, 1) * (..., 1, K, N), summed over K.
ValueId add_product_and_sum(Graph& graph, const Node& matmul) {
  const std::size_t rank = matmul.shape.size();
  Shape left = graph[matmul.inputs[0]].shape;
  Shape right = graph[matmul.inputs[1]].shape;
  Shape both = matmul.shape;
  left.push_back(1);
  right.push_back(right.back());
  both.push_back(both.back());
  right[rank - 1] = both[rank - 1] = std::exchange(right[rank - 2], 1);
  const ir::Operands factors{add_view(graph, Op::Reshape, matmul.inputs[0], left, matmul.where),
                             add_view(graph, Op::Reshape, matmul.inputs[1], right, matmul.where)};
  const ValueId product = graph.add({Op::Mul, matmul.dtype, both, factors, {}, matmul.where});
  return graph.add({Op::Sum,
                    matmul.dtype,
                    matmul.shape,
                    {product},
                    {static_cast<std::int64_t>(rank) - 1},
                    matmul.where});
}

ValueId add_matmul(Graph& graph, Node node, const ir::Target& target) {
  ir::MatmulProblem given = matmul_problem(graph, node);
  const auto support_after = [&](bool copy_a, bool copy_b) {
    ir::MatmulProblem problem = given;
    if (copy_a) problem.a = ir::Layout::row_major(problem.a.shape);
    if (copy_b) problem.b = ir::Layout::row_major(problem.b.shape);
    return target.supports(problem);
  };
  const ir::Support best = support_after(true, true);

  if (best == ir::Support::None) {
    if (itemsize(node.dtype) >= 4 || !node.post_ops.empty()) {
      Site{"matmul", node.where}.fail("this device has no ", node.dtype, " kernel for it");
    }
    // Integers wrap the same way in a wider type, and half-precision sums round once.
    const DType narrow = node.dtype;
    const SourceLocation where = node.where;
    node.dtype = is_floating(narrow) ? DType::Float32 : DType::Int32;
    for (ValueId& input : node.inputs) input = add_unary(graph, Op::Cast, input, node.dtype, where);
    return add_unary(graph, Op::Cast, add_matmul(graph, std::move(node), target), narrow, where);
  }

  const bool is_thin = given.rows() == 1 || given.columns() == 1;
  if (best == ir::Support::Generated && is_thin && node.post_ops.empty() &&
      allows(ir::TypeRule::Accumulate, node.dtype) && node.shape.size() < ir::kMaxRank) {
    return add_product_and_sum(graph, node);
  }

  if (target.supports(given) < best) {
    const bool copy_a = support_after(false, true) < best;
    const bool copy_b = !copy_a || support_after(true, false) < best;
    if (copy_a) node.inputs[0] = add_unary(graph, Op::Copy, node.inputs[0], node.dtype, node.where);
    if (copy_b) node.inputs[1] = add_unary(graph, Op::Copy, node.inputs[1], node.dtype, node.where);
  }
  return graph.add(std::move(node));
}

}  // namespace

Graph legalize(Graph graph, const Context& context) {
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId /*id*/) {
    if (is_leaf(node.op)) return result.add(std::move(node));
    if (node.size() == 0) return add_filled(result, node, 0);
    if (class_of(node.op) == ir::OpClass::Reduce && ir::reduced_count(result, node) == 0) {
      return add_filled(result, node, ir::identity(node.op, node.dtype));
    }
    if (node.op != Op::Matmul) return result.add(std::move(node));
    if (result[node.inputs[0]].size() == 0 && node.post_ops.empty()) {
      return add_filled(result, node, 0);
    }
    return add_matmul(result, std::move(node), context.target);
  });
}

}  // namespace lazuli::passes
