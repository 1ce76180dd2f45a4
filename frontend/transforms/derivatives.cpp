// The rules of views, reductions, running sums, concatenations, updates and collectives.
#include "frontend/transforms/derivatives.hpp"

#include <cmath>

#include "frontend/api/bridge.hpp"
#include "frontend/transforms/rule_steps.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "runtime/communicator.hpp"

namespace lazuli::frontend {
namespace {

using ir::Dims;
using ir::joined;
using ir::Op;
using ir::part;

// Adds each window back where it came from, for the last of an unfold's axes.
NDArray fold(const NDArray& g, std::int64_t axis, std::int64_t extent, std::int64_t step,
             std::int64_t dilation) {
  const std::int64_t last = g.ndim() - 1, count = g.shape(axis), size = g.shape(last);
  const Shape shape = part(g.shape(), 0, last);
  const NDArray windows =
      transpose(g, joined({ir::counting(0, axis + 1), {last}, ir::counting(axis + 1, last)}));
  const NDArray in_a_row = reshape(windows, replacing(shape, axis, {count * size}));
  if (dilation == 1 && (step == size || count == 1))
    return padded(in_a_row, axis, 0, extent - count * size, 0);
  const NDArray places = positions({count, 1}, g.device()).astype(DType::Int64) * step +
                         positions({size}, g.device()).astype(DType::Int64) * dilation;
  return scatter_add(filled(0, g, replacing(shape, axis, {extent})), reshape(places, {-1}),
                     in_a_row, axis);
}

NDArray pull_back_view(const Application& op, NDArray g) {
  const Dims& attributes = op.traced.attributes;
  const Shape shape = op.x[0].shape();
  switch (op.traced.op) {
    case Op::Reshape: return reshape(g, shape);
    case Op::Broadcast: return sum_to(g, shape);
    case Op::Transpose: return transpose(g, ir::inverse_order(attributes));
    default: break;
  }
  const std::size_t count = attributes.size() / 3;
  for (std::size_t i = count; i-- > 0;) {
    const std::int64_t axis = attributes[i];
    g = fold(g, axis, shape[axis], attributes[count + i], attributes[2 * count + i]);
  }
  return g;
}

NDArray pull_back_reduction(const Application& op, const NDArray& g) {
  const NDArray& x = op.x[0];
  const Dims& axes = op.traced.attributes;
  const Shape kept = ir::reduced_shape(x.shape(), axes, keepdims);
  if (op.traced.op == Op::Sum) return broadcast_to(reshape(g, kept), x.shape());
  if (op.traced.op == Op::Prod) return pull_back_prod(op, g);
  const NDArray y = reshape(op.y, kept);
  return shared_by_winners(op.traced.op == Op::Max ? x < y : x > y,
                           sum((x == y).astype(x.dtype()), axes, keepdims), reshape(g, kept));
}

NDArray pull_back_assembly(const Application& op, std::size_t operand, const NDArray& g) {
  const Dims& attributes = op.traced.attributes;
  if (op.traced.op == Op::Update) {
    const Shape patch = op.x[1].shape();
    return operand == 0 ? with_window(g, attributes, filled(0, g, patch))
                        : window_of(g, attributes, patch);
  }
  const std::int64_t axis = attributes[0];
  std::int64_t start = 0;
  for (std::size_t i = 0; i < operand; ++i) start += op.traced.inputs[i]->shape[axis];
  return cut(g, axis, start, op.x[operand].shape(axis));
}

// What is differentiated is the sum of the losses of all ranks.
NDArray pull_back_collective(const Application& op, const NDArray& g) {
  NDArray total = detail::sum_over_ranks({&g, 1})[0];
  const int rank = runtime::communicator().rank();
  if (op.traced.op == Op::AllReduce) return total;
  if (op.traced.op == Op::AllGather) return total(rank);
  return where(rank == op.traced.attributes[0], total, 0);
}

}  // namespace

std::optional<NDArray> pull_back(const Application& op, std::size_t operand, const NDArray& g) {
  switch (class_of(op.traced.op)) {
    case ir::OpClass::Elementwise: return pull_back_elementwise(op, operand, g);
    case ir::OpClass::View: return pull_back_view(op, g);
    case ir::OpClass::Reduce: return pull_back_reduction(op, g);
    case ir::OpClass::Assemble: return pull_back_assembly(op, operand, g);
    case ir::OpClass::Scatter: return pull_back_scatter(op, operand == 0, g);
    case ir::OpClass::Contraction: return pull_back_contraction(op, operand, g);
    case ir::OpClass::Collective: return pull_back_collective(op, g);
    default: break;
  }
  const std::int64_t axis = op.traced.attributes[0];
  return op.traced.op == Op::Cumsum ? flip(cumsum(flip(g, axis), axis), axis)
                                    : pull_back_cumprod(op, g);
}

NDArray sum_to(const NDArray& g, const Shape& shape) {
  const Shape whole = g.shape(), small = ir::with_rank(shape, whole.size());
  Dims axes;
  for (std::int64_t axis = 0; axis < g.ndim(); ++axis) {
    if (small[axis] != whole[axis]) axes.push_back(axis);
  }
  return reshape(axes.empty() ? g : sum(g, axes), shape);
}

NDArray shared_by_winners(const NDArray& loses, const NDArray& winners, const NDArray& g) {
  const NDArray zero = literal(0, g);
  return where(loses, zero, g / where(winners == zero, literal(NAN, g), winners));
}

}  // namespace lazuli::frontend
