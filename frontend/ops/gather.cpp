// The ops whose indices are arrays.
#include <algorithm>
#include <limits>

#include "frontend/lazy/record.hpp"
#include "frontend/ops/array_index.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;
using ir::Op;

namespace {

NodePtr as_indices(const NDArray& indices, const NDArray& x, std::int64_t axis) {
  if (!is_integer(indices.dtype()))
    fail(Fault::Index, "indices must be integers, not ", indices.dtype(),
         "; convert them with astype");
  if (x.shape(axis) == 0 && indices.size() > 0)
    fail("axis ", axis, " of the shape ", x.shape(), " is empty, so no index is in range");
  // A huge unsigned index must stay out of range, not wrap around to count from the end.
  const NDArray picks = indices.dtype() == DType::UInt64
                            ? minimum(indices, std::numeric_limits<std::int64_t>::max())
                            : indices;
  return record_cast(Internals::node(picks), DType::Int64);
}

// The shape of both, with the length of the indices along the axis.
Shape broadcast_fibers(Shape shape, const Shape& indices, std::int64_t axis) {
  if (indices.size() != shape.size())
    fail("the indices ", indices, " must have as many axes as the array ", shape);
  const std::int64_t size = std::exchange(shape[axis], indices[axis]);
  if (const std::optional<Shape> both = ir::broadcast_shapes(shape, indices)) return *both;
  shape[axis] = size;
  fail("the array ", shape, " and the indices ", indices,
       " do not broadcast along the axes other than ", axis);
}

Op scatter_op(Combine combine, DType dtype) {
  switch (combine) {
    case Combine::Add: return dtype == DType::Bool ? Op::ScatterMax : Op::ScatterAdd;
    case Combine::Multiply: return Op::ScatterMul;
    case Combine::Max: return Op::ScatterMax;
    case Combine::Min: return Op::ScatterMin;
    default: return Op::Scatter;
  }
}

}  // namespace

// Each goes to the place that the count so far gives
// it, and the others to a spare place at the end.
NDArray frontend::true_positions(const NDArray& x) {
  const NDArray mask = reshape(x.astype(DType::Bool), {x.size()});
  const NDArray counts = cumsum(mask);
  eval(mask, counts);
  const std::int64_t count = x.size() > 0 ? counts(-1).item<std::int64_t>() : 0;
  const NDArray places = broadcast_to(literal(0, counts), {count + 1});
  const DeferredIndexChecks in_range;
  return scatter(places, where(mask, counts - 1, count),
                 positions({x.size()}, x.device()))(Slice{.stop = count});
}

NDArray take(const NDArray& x, const NDArray& indices, Axis axis, SourceLocation where) {
  const Operation operation("take", where);
  const std::int64_t along = normalize_axis(axis, x);
  return Internals::wrap(record_by_rule(Op::Gather, x.dtype(),
                                        {Internals::node(x), as_indices(indices, x, along)},
                                        ir::Attributes::of_axis(along)));
}

NDArray take(const NDArray& x, const NDArray& indices, SourceLocation where) {
  const Operation operation("take", where);
  return take(reshape(x, {x.size()}), indices, 0);
}

NDArray take_along_axis(const NDArray& x, const NDArray& indices, Axis axis, SourceLocation where) {
  const Operation operation("take_along_axis", where);
  const std::int64_t along = normalize_axis(axis, x);
  const Shape shape = broadcast_fibers(x.shape(), indices.shape(), along);
  Shape source = shape;
  source[along] = x.shape(along);
  const NodePtr picks = as_indices(broadcast_to(indices, shape), x, along);
  return Internals::wrap(record_by_rule(Op::GatherAlong, x.dtype(),
                                        {record_broadcast(Internals::node(x), source), picks},
                                        ir::Attributes::of_axis(along)));
}

NDArray scatter(const NDArray& x, const NDArray& indices, const NDArrayOrScalar& updates, Axis axis,
                Combine combine) {
  const Operation operation("scatter", updates);
  const std::int64_t along = normalize_axis(axis, x);
  Shape spread = indices.shape();
  if (spread.size() <= 1) {
    spread = Shape(x.ndim(), 1);
    spread[along] = indices.size();
  }
  Shape shape = x.shape();
  shape[along] = broadcast_fibers(x.shape(), spread, along)[along];
  if (ir::broadcast_shapes(spread, shape) != shape)
    fail("the indices ", spread, " are larger than the array ", x.shape(),
         " along an axis other than ", along);

  const Op op = scatter_op(combine, x.dtype());
  const DType working = op == Op::Scatter ? x.dtype() : ir::at_least_32_bits(x.dtype());
  const NodePtr values =
      record_broadcast(record_cast(record_operand(updates, x.dtype(), x.device()), working), shape);
  const NodeList inputs{record_cast(Internals::node(x), working),
                        record_reshape(as_indices(indices, x, along), spread), values};
  return Internals::wrap(
      record_cast(record_by_rule(op, working, inputs, ir::Attributes::of_axis(along)), x.dtype()));
}

NDArray scatter_add(const NDArray& x, const NDArray& indices, const NDArrayOrScalar& updates,
                    Axis axis) {
  const Operation operation("scatter_add", updates);
  return scatter(x, indices, updates, axis, Combine::Add);
}

std::vector<NDArray> nonzero(const NDArray& x, SourceLocation where) {
  const Operation operation("nonzero", where);
  if (x.ndim() == 0) fail("a 0-d array has no coordinates; reshape it to one axis");
  const NDArray flat = true_positions(x);
  if (x.ndim() == 1) return {flat};
  std::vector<NDArray> coordinates;
  for (const std::int64_t stride : ir::row_major_strides(x.shape())) {
    coordinates.push_back(floor_divide(flat, stride) % x.shape(coordinates.size()));
  }
  return coordinates;
}

}  // namespace lazuli
