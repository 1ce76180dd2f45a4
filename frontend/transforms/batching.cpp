#include "frontend/transforms/batching.hpp"

#include "frontend/api/bridge.hpp"
#include "frontend/lazy/collectives.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/ops/compose.hpp"
#include "frontend/ops/library.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/sparse.hpp"

namespace lazuli::frontend {
namespace {

using ir::counting;
using ir::Dims;
using ir::joined;
using ir::Op;
using ir::part;

Dims moved_up(Dims axes) {
  for (std::int64_t& axis : axes) ++axis;
  return axes;
}

// The attributes of the same op, on operands that have one more axis in front.
ir::Attributes shifted_attributes(const Node& step) {
  switch (info(step.op).attributes) {
    case ir::AttributeKind::Window: {
      const ir::Window window = step.attributes.window();
      return ir::Attributes::of_window({joined({{0}, window.start}), joined({{1}, window.step})});
    }
    case ir::AttributeKind::Sliding: {
      const ir::Sliding sliding = step.attributes.sliding();
      return ir::Attributes::of_sliding({moved_up(sliding.axes), sliding.step, sliding.dilation});
    }
    case ir::AttributeKind::Axes: {
      const Dims axes = moved_up(step.attributes.axes());
      return ir::Attributes::of_axes(step.op == Op::Transpose ? joined({{0}, axes}) : axes);
    }
    default: return step.attributes;
  }
}

NDArray same_op(const Batches& batches, const Node& step, const Arrays& operands) {
  const std::vector<NodePtr> nodes = nodes_of(operands);
  return Internals::wrap(issued(record(step.op, step.dtype, batches.with_batch(step.shape),
                                       {nodes.begin(), nodes.end()}, shifted_attributes(step))));
}

// Against one shared matrix, a batch of vectors is a matrix, and so one product.
NDArray product(const Batches& batches, const Node& step) {
  const NodePtr &a = step.inputs[0], &b = step.inputs[1];
  const std::size_t rank = step.shape.size();
  const auto is_one_matrix = [&](const NodePtr& x) {
    return !batches.has(x) && ir::element_count(part(x->shape, 0, rank - 2)) == 1;
  };
  const auto matrix = [&](const NodePtr& x) {
    return reshape(batches.as_it_is(x), part(x->shape, rank - 2, rank));
  };
  const auto rows = [&](const NodePtr& x, std::size_t axes) {
    return reshape(batches.as_it_is(x),
                   {batches.size * ir::element_count(part(x->shape, 0, axes)), a->shape.back()});
  };
  if (is_one_matrix(b))
    return reshape(matmul(rows(a, rank - 1), matrix(b)), batches.with_batch(step.shape));
  if (is_one_matrix(a) && b->shape.back() == 1)
    return reshape(matmul(rows(b, rank - 2), transpose(matrix(a))), batches.with_batch(step.shape));
  return same_op(batches, step, {batches.aligned(a, rank), batches.aligned(b, rank)});
}

// Under shared weights the batch is more images, and otherwise it is more groups.
NDArray convolution(const Batches& batches, const Node& step) {
  const auto convolve = [&](const NDArray& a, const NDArray& b, const Shape& shape) {
    return Internals::wrap(record(step.op, step.dtype, shape,
                                  {Internals::node(a), Internals::node(b)}, step.attributes));
  };
  const auto longer = [&](Shape shape, std::size_t axis) {
    shape[axis] *= batches.size;
    return shape;
  };
  const auto along_first = [&](const NodePtr& x) {
    return reshape(batches.whole(x), longer(x->shape, 0));
  };
  const std::int64_t last = std::ssize(step.inputs[0]->shape) - 1;
  const auto along_last = [&](const NodePtr& x) {
    return reshape(move_axis(batches.whole(x), 0, last), longer(x->shape, last));
  };
  const NodePtr &a = step.inputs[0], &b = step.inputs[1];
  const Shape result = batches.with_batch(step.shape);
  if (step.op == Op::ConvWeights)
    return reshape(convolve(along_last(a), along_last(b), longer(step.shape, 0)), result);
  if (!batches.has(b))
    return reshape(convolve(along_first(a), batches.as_it_is(b), longer(step.shape, 0)), result);
  const NDArray grouped = convolve(along_last(a), along_first(b), longer(step.shape, last));
  return move_axis(
      reshape(grouped, joined({part(step.shape, 0, last), {batches.size, step.shape.back()}})),
      last, 0);
}

}  // namespace

NDArray Batches::as_it_is(const NodePtr& traced) const {
  return Internals::wrap(has(traced) ? mapped(traced) : shared(traced));
}

NDArray Batches::whole(const NodePtr& traced) const {
  return broadcast_to(as_it_is(traced), with_batch(traced->shape));
}

NDArray Batches::aligned(const NodePtr& traced, std::size_t rank) const {
  return reshape(as_it_is(traced),
                 joined({{has(traced) ? size : 1}, ir::with_rank(traced->shape, rank)}));
}

NDArray batch_broadcasting(const Batches& batches, const Node& step) {
  Arrays operands;
  for (const NodePtr& x : step.inputs)
    operands.push_back(batches.has(x) ? batches.aligned(x, step.shape.size())
                                      : batches.as_it_is(x));
  return same_op(batches, step, operands);
}

NDArray batch_axes(const Batches& batches, const Node& step) {
  Arrays operands;
  for (const NodePtr& x : step.inputs) operands.push_back(batches.whole(x));
  return same_op(batches, step, operands);
}

NDArray batch_view(const Batches& batches, const Node& step) {
  return step.op == Op::Broadcast ? batch_broadcasting(batches, step) : batch_axes(batches, step);
}

NDArray batch_gather(const Batches& batches, const Node& step) {
  if (step.op == Op::GatherAlong) return batch_axes(batches, step);
  const NodePtr &source = step.inputs[0], &indices = step.inputs[1];
  const std::int64_t axis = step.attributes.axis();
  if (!batches.has(indices))
    return take(batches.as_it_is(source), batches.as_it_is(indices), axis + 1);
  if (!batches.has(source))
    return move_axis(take(batches.as_it_is(source), batches.as_it_is(indices), axis), axis, 0);
  Shape fiber(source->shape.size(), 1);
  fiber[axis] = ir::element_count(indices->shape);
  return reshape(
      take_along_axis(batches.as_it_is(source),
                      reshape(batches.as_it_is(indices), batches.with_batch(fiber)), axis + 1),
      batches.with_batch(step.shape));
}

NDArray batch_contraction(const Batches& batches, const Node& step) {
  return step.op == Op::Matmul ? product(batches, step) : convolution(batches, step);
}

NDArray batch_collective(const Batches& batches, const Node& step) {
  if (step.op != Op::AllGather) return batch_axes(batches, step);
  return swapaxes(detail::gather_from_ranks(batches.whole(step.inputs[0])), 0, 1);
}

NDArray batch_segments(const Batches& batches, const Node& step) {
  const NodePtr &terms = step.inputs[0], &offsets = step.inputs[1];
  if (!batches.has(offsets))
    return move_axis(
        segment_sum(move_axis(batches.as_it_is(terms), 0, 1), batches.as_it_is(offsets)), 1, 0);
  // The batch becomes one long array, with a spare segment before and after each of its members.
  const std::int64_t length = terms->shape[0], count = step.shape[0];
  const Shape rest = part(step.shape, 1, step.shape.size());
  const NDArray starts = positions({batches.size, 1}, step.device).astype(DType::Int64) * length;
  const NDArray ends = concatenate({starts, batches.as_it_is(offsets) + starts}, 1);
  const NDArray sums =
      segment_sum(reshape(batches.whole(terms), joined({{batches.size * length}, rest})),
                  pad(reshape(ends, {-1}), {{0, 1}}, batches.size * length));
  return reshape(sums, joined({{batches.size, count + 2}, rest}))(along(1, Slice{1, count + 1}));
}

NDArray batch_library(const Batches& batches, const Node& step) {
  const NDArray a = batches.as_it_is(step.inputs[0]);
  if (step.inputs.size() == 2)
    return solve_by(step.op, step.attributes, a, batches.as_it_is(step.inputs[1]));
  ir::Attributes attributes = step.attributes;
  if (is_fourier(step.op)) attributes.set_word(0, attributes.axis() + 1);
  return call_library(step.op, attributes, a);
}

NDArray move_axis(const NDArray& x, std::int64_t from, std::int64_t to) {
  if (from == to) return x;
  Dims order = joined({counting(0, from), counting(from + 1, x.ndim())});
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

}  // namespace lazuli::frontend
