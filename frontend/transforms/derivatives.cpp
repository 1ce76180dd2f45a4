// The rules of views, reductions, scans, gathers, scatters and collectives. Elements that tie for a
// maximum or a minimum share its derivative equally.
#include "frontend/transforms/derivatives.hpp"

#include <algorithm>

#include "frontend/ops/compose.hpp"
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

NDArray filled(double value, const NDArray& like, const Shape& shape) {
  return broadcast_to(literal(value, like), shape);
}

NDArray window_of(const NDArray& x, const Dims& window, const Shape& shape) {
  return Access::wrap(record(Op::Slice, x.dtype(), shape, {Access::node(x)}, window));
}

NDArray with_window(const NDArray& x, const Dims& window, const NDArray& patch) {
  return Access::wrap(
      record(Op::Update, x.dtype(), x.shape(), {Access::node(x), Access::node(patch)}, window));
}

NDArray cut(const NDArray& x, std::int64_t axis, std::int64_t start, std::int64_t count) {
  return x(along(axis, Slice{start, start + count}));
}

// Negative widths cut.
NDArray padded(const NDArray& x, std::int64_t axis, std::int64_t before, std::int64_t after,
               double fill) {
  Widths widths(x.ndim() - axis);
  widths[0] = {std::max<std::int64_t>(before, 0), std::max<std::int64_t>(after, 0)};
  return cut(pad(x, widths, literal(fill, x)), axis, widths[0].first - before,
             x.shape(axis) + before + after);
}

// `shape`, with these sizes in place of the one on the axis.
Shape replacing(const Shape& shape, std::int64_t axis, const Shape& sizes) {
  return joined({part(shape, 0, axis), sizes, part(shape, axis + 1, shape.size())});
}

NDArray product_of_earlier(const NDArray& x, std::int64_t axis) {
  return cumprod(padded(x, axis, 1, -1, 1), axis);
}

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

// For each element, the product of the others: with no division, which a zero would spoil.
NDArray product_of_others(const NDArray& x, const Dims& axes) {
  Dims order = axes;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!ir::contains(axes, axis)) order.push_back(axis);
  }
  const NDArray moved = transpose(x, order);
  const NDArray lines = reshape(moved, {ir::element_count(ir::permuted(x.shape(), axes)), -1});
  const NDArray others =
      product_of_earlier(lines, 0) * flip(product_of_earlier(flip(lines, 0), 0), 0);
  return transpose(reshape(others, moved.shape()), ir::inverse_order(order));
}

NDArray pull_back_reduction(const Application& op, const NDArray& g) {
  const NDArray& x = op.x[0];
  const Dims& axes = op.traced.attributes;
  const Shape kept = ir::reduced_shape(x.shape(), axes, keepdims);
  if (op.traced.op == Op::Sum) return broadcast_to(reshape(g, kept), x.shape());
  if (op.traced.op == Op::Prod) return reshape(g, kept) * product_of_others(x, axes);
  const NDArray wins = x == reshape(op.y, kept);
  const NDArray winners = sum(wins.astype(x.dtype()), axes, keepdims);
  return where(wins, reshape(g, kept) / winners, 0);
}

// Element i is the product of those before it, times s[i] = g[i] + x[i + 1] * s[i + 1]. Each round
// doubles the number of terms that s has.
NDArray pull_back_cumprod(const NDArray& x, std::int64_t axis, NDArray s) {
  NDArray factor = padded(x, axis, -1, 1, 0);
  for (std::int64_t reach = 1; reach < x.shape(axis); reach *= 2) {
    s = s + factor * padded(s, axis, -reach, reach, 0);
    factor = factor * padded(factor, axis, -reach, reach, 0);
  }
  return s * product_of_earlier(x, axis);
}

NDArray pull_back_scatter(const Application& op, bool is_base, const NDArray& g) {
  const NDArray &base = op.x[0], &indices = op.x[1], &updates = op.x[2];
  const std::int64_t axis = op.traced.attributes[0];
  const auto picked = [&](const NDArray& x) { return take_along_axis(x, indices, axis); };
  const auto combined = [&](const NDArray& start, const NDArray& values, Combine combine) {
    return scatter(broadcast_to(start, base.shape()), indices, values, axis, combine);
  };
  const NDArray zero = literal(0, g), one = literal(1, g);
  switch (op.traced.op) {
    case Op::ScatterAdd: return is_base ? g : picked(g);
    case Op::Scatter: {
      if (is_base) return combined(g, zero, Combine::Replace);
      const NDArray turn =
          positions(replacing(Shape(g.ndim(), 1), axis, {updates.shape(axis)}), g.device());
      const NDArray last = combined(literal(0, turn), turn, Combine::Replace);
      return where(picked(last) == turn, picked(g), zero);
    }
    case Op::ScatterMul: {
      if (is_base) return g * combined(one, updates, Combine::Multiply);
      const NDArray is_zero = (updates == 0).astype(g.dtype());
      const NDArray factors = updates + is_zero;
      const NDArray others = picked(combined(base, factors, Combine::Multiply)) / factors;
      return picked(g) * where(picked(combined(zero, is_zero, Combine::Add)) > is_zero, 0, others);
    }
    default: {
      const NDArray base_wins = base == op.y, wins = updates == picked(op.y);
      const NDArray share =
          g / combined(base_wins.astype(g.dtype()), wins.astype(g.dtype()), Combine::Add);
      return is_base ? where(base_wins, share, zero) : where(wins, picked(share), zero);
    }
  }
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

std::optional<NDArray> share_of(const Application& op, std::size_t operand, const NDArray& g) {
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
                                    : pull_back_cumprod(op.x[0], axis, g);
}

}  // namespace

NDArray sum_to(const NDArray& g, const Shape& shape) {
  const Shape whole = g.shape(), small = ir::with_rank(shape, whole.size());
  Dims axes;
  for (std::int64_t axis = 0; axis < g.ndim(); ++axis) {
    if (small[axis] != whole[axis]) axes.push_back(axis);
  }
  return reshape(axes.empty() ? g : sum(g, axes), shape);
}

// An op that reads a part of its operand adds to that part alone, in place. So a loop over the rows
// of an array costs no more backwards than forwards.
std::optional<NDArray> pull_back(const Application& op, std::size_t operand, const NDArray& g,
                                 std::optional<NDArray> so_far) {
  const Dims& attributes = op.traced.attributes;
  if (op.traced.op == Op::Slice || class_of(op.traced.op) == ir::OpClass::Gather) {
    const Shape shape = op.x[0].shape();
    const NDArray start = so_far.value_or(filled(0, g, shape));
    if (op.traced.op == Op::Slice)
      return with_window(start, attributes,
                         so_far ? window_of(start, attributes, g.shape()) + g : g);
    const std::int64_t axis = attributes[0];
    const NDArray& indices = op.x[1];
    if (op.traced.op == Op::GatherAlong) return scatter_add(start, indices, g, axis);
    return scatter_add(start, reshape(indices, {-1}),
                       reshape(g, replacing(shape, axis, {indices.size()})), axis);
  }
  std::optional<NDArray> share = share_of(op, operand, g);
  if (share && so_far) return *so_far + *share;
  return share ? share : so_far;
}

}  // namespace lazuli::frontend
