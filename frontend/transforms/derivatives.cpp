// The derivatives that have no file of their own.
#include "frontend/transforms/derivatives.hpp"

#include <cmath>

#include "frontend/api/bridge.hpp"
#include "frontend/ops/primitives.hpp"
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

}  // namespace

std::optional<NDArray> pull_back_elementwise(const Application& op, std::size_t operand,
                                             const NDArray& g) {
  const Op kind = op.traced.op;
  // A complex cotangent takes the conjugate of the derivative, which is the derivative at the
  // conjugate.
  const auto at = [](const NDArray& x) { return is_complex(x.dtype()) ? conj(x) : widened(x); };
  std::optional<NDArray> whole;
  if (kind == Op::Where) {
    whole = operand == 1 ? where(op.x[0], g, 0) : where(op.x[0], 0, g);
  } else if (kind == Op::Complex) {
    whole = operand == 0 ? real(g) : imag(g);
  } else if (kind == Op::Real || kind == Op::Imag) {
    whole = kind == Op::Real ? complex(g, literal(0, g)) : complex(literal(0, g), g);
  } else if (op.x.size() == 1) {
    whole = unary_derivative(kind, at(op.x[0]), at(op.y), widened(g));
  } else {
    whole = binary_derivative(kind, operand == 0, at(op.x[0]), at(op.x[1]), at(op.y), widened(g));
  }
  if (!whole) return std::nullopt;
  return sum_to(*whole, op.x[operand].shape()).astype(op.x[operand].dtype());
}

std::optional<NDArray> pull_back_view(const Application& op, std::size_t /*operand*/,
                                      const NDArray& g) {
  const Shape shape = op.x[0].shape();
  switch (op.traced.op) {
    case Op::Reshape: return reshape(g, shape);
    case Op::Broadcast: return sum_to(g, shape);
    case Op::Transpose: return transpose(g, ir::inverse_order(op.traced.attributes.axes()));
    default: break;
  }
  const auto [axes, step, dilation] = op.traced.attributes.sliding();
  NDArray folded = g;
  for (std::size_t i = axes.size(); i-- > 0;)
    folded = fold(folded, axes[i], shape[axes[i]], step[i], dilation[i]);
  return folded;
}

std::optional<NDArray> pull_back_reduction(const Application& op, std::size_t /*operand*/,
                                           const NDArray& g) {
  const NDArray& x = op.x[0];
  const Dims& axes = op.traced.attributes.axes();
  const Shape kept = ir::reduced_shape(x.shape(), axes, keepdims);
  if (op.traced.op == Op::Sum) return broadcast_to(reshape(g, kept), x.shape());
  if (op.traced.op == Op::Prod) return pull_back_prod(op, g);
  const NDArray y = reshape(op.y, kept);
  return shared_by_winners(op.traced.op == Op::Max ? x < y : x > y,
                           sum((x == y).astype(x.dtype()), axes, keepdims), reshape(g, kept));
}

std::optional<NDArray> pull_back_assembly(const Application& op, std::size_t operand,
                                          const NDArray& g) {
  if (op.traced.op == Op::Update) {
    const Shape patch = op.x[1].shape();
    const ir::Window window = op.traced.attributes.window();
    return operand == 0 ? with_window(g, window, filled(0, g, patch)) : window_of(g, window, patch);
  }
  const std::int64_t axis = op.traced.attributes.axis();
  std::int64_t start = 0;
  for (std::size_t i = 0; i < operand; ++i) start += op.traced.inputs[i]->shape[axis];
  return cut(g, axis, start, op.x[operand].shape(axis));
}

// What is differentiated is the sum of the losses of all ranks.
std::optional<NDArray> pull_back_collective(const Application& op, std::size_t /*operand*/,
                                            const NDArray& g) {
  NDArray total = detail::sum_over_ranks({&g, 1})[0];
  const int rank = runtime::communicator().rank();
  if (op.traced.op == Op::AllReduce) return total;
  if (op.traced.op == Op::AllGather) return total(rank);
  return where(rank == op.traced.attributes.root(), total, 0);
}

std::optional<NDArray> pull_back_scan(const Application& op, std::size_t /*operand*/,
                                      const NDArray& g) {
  const std::int64_t axis = op.traced.attributes.axis();
  return op.traced.op == Op::Cumsum ? flip(cumsum(flip(g, axis), axis), axis)
                                    : pull_back_cumprod(op, g);
}

// The running count of the offsets is the number of each term's segment, plus one.
std::optional<NDArray> pull_back_segments(const Application& op, std::size_t /*operand*/,
                                          const NDArray& g) {
  const NDArray& offsets = op.x[1];
  const std::int64_t length = op.x[0].shape(0);
  const NDArray marks = scatter_add(filled(0, offsets, {length + 1}), offsets, literal(1, offsets));
  const DeferredIndexChecks in_range;
  return take(padded(g, 0, 1, 1, 0), cut(cumsum(marks, 0), 0, 0, length), 0);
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
