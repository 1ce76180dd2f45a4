#include "lazuli/reductions.hpp"

#include <algorithm>
#include <cmath>

#include "frontend/lazy/weak.hpp"
#include "frontend/ops/complex.hpp"
#include "frontend/ops/compose.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli {

using namespace frontend;
using ir::Op;

namespace {

// The sizes along the reduced axes, and 1 along the others.
Shape reduced_part(const Shape& shape, const Axes& axes) {
  Shape part(shape.size(), 1);
  for (const std::int64_t axis : normalize_axes(axes, shape.size(), shape))
    part[axis] = shape[axis];
  return part;
}

std::int64_t count(const NDArray& x, const Axes& axes) {
  return ir::element_count(reduced_part(x.shape(), axes));
}

NDArray reduce(Op op, const NDArray& x, DType dtype, const Axes& axes, KeepDims keep) {
  const NodePtr node = record_cast(Internals::node(x), dtype);
  ir::Dims list = normalize_axes(axes, node->shape.size(), node->shape);
  std::ranges::sort(list);
  return Internals::wrap(record(op, dtype, ir::reduced_shape(node->shape, list, keep), {node},
                                ir::Attributes::of_axes(list)));
}

NDArray accumulate(Op op, const NDArray& x, const Axes& axes, KeepDims keep) {
  const DType dtype = total_type(x.dtype());
  return reduce(op, x, ir::widen_half(dtype), axes, keep).astype(dtype);
}

NDArray scan(Op op, const NDArray& x, Axis axis) {
  const DType dtype = total_type(x.dtype());
  const NodePtr wide = record_cast(Internals::node(x), ir::widen_half(dtype));
  const auto along = ir::Attributes::of_axis(normalize_axis(axis, x));
  return Internals::wrap(record_cast(record_by_rule(op, wide->dtype, {wide}, along), dtype));
}

NDArray extreme(Op op, const NDArray& x, const Axes& axes, KeepDims keep) {
  if (count(x, axes) == 0) fail("the shape ", x.shape(), " has no elements along the reduced axes");
  return reduce(op, x, ir::widen_half(x.dtype()), axes, keep).astype(x.dtype());
}

// The extreme value, and then the first position that has it. The CPU finds both in one pass.
NDArray find_extreme(Op op, const NDArray& x, const Axes& axes, KeepDims keep) {
  NDArray found = x == extreme(op, x, axes, keepdims);
  if (is_floating(x.dtype())) found = found | isnan(x);
  const NDArray places = positions(reduced_part(x.shape(), axes), x.device());
  const NDArray first = min(where(found, places, literal(HUGE_VAL, places)), axes, keep);
  // Some element is always found. The bound says so, and then the result needs no check as an
  // index.
  return minimum(first, places.size() - 1).astype(DType::Int64);
}

}  // namespace

NDArray sum(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("sum", where);
  return accumulate(Op::Sum, x, axes, keep);
}

NDArray prod(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("prod", where);
  if (!is_complex(x.dtype())) return accumulate(Op::Prod, x, axes, keep);
  const NDArray rows = as_rows(x, axes);
  return reshape(complex_product(rows, rows.ndim() - 1), shape_after(x, axes, keep));
}

NDArray max(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("max", where);
  return extreme(Op::Max, x, axes, keep);
}

NDArray min(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("min", where);
  return extreme(Op::Min, x, axes, keep);
}

NDArray mean(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("mean", where);
  const auto mean_in = [&](DType dtype) {
    return (sum(widened(x, dtype), axes, keep) / count(x, axes)).astype(dtype);
  };
  const NDArrayOrScalar operand = x;
  const NDArray result = mean_in(float_type(x.dtype()));
  return gives_weak(common_type({&operand}), result.dtype())
             ? weak(result, mean_in(wide_type(result.dtype())))
             : result;
}

NDArray var(const NDArray& x, const Axes& axes, KeepDims keep, std::int64_t ddof,
            SourceLocation where) {
  const Operation operation("var", where);
  const NDArray wide = as_wide_float(x);
  const NDArray squares = sum(squared_magnitude(wide - mean(wide, axes, keepdims)), axes, keep);
  const double degrees = static_cast<double>(count(x, axes)) - static_cast<double>(ddof);
  return (squares / std::max(degrees, 0.0)).astype(ir::part_type(float_type(x.dtype())));
}

NDArray stddev(const NDArray& x, const Axes& axes, KeepDims keep, std::int64_t ddof,
               SourceLocation where) {
  const Operation operation("stddev", where);
  const NDArray variance = var(as_wide_float(x), axes, keep, ddof), zero = literal(0, variance);
  // Equal values are a kink, at which the derivative is 0. That of the root is infinite there.
  const NDArray root = sqrt(lazuli::where(variance == zero, literal(1, zero), variance));
  return lazuli::where(variance == zero, zero, root).astype(ir::part_type(float_type(x.dtype())));
}

NDArray logsumexp(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("logsumexp", where);
  const NDArray wide = as_wide_float(x);
  const NDArray largest = stop_gradient(reduce(Op::Max, wide, wide.dtype(), axes, keepdims));
  const NDArray shift = lazuli::where(isfinite(largest), largest, literal(0, wide));
  const NDArray rest = log(sum(exp(wide - shift), axes, keep));
  return (rest + reshape(shift, rest.shape())).astype(float_type(x.dtype()));
}

NDArray argmax(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("argmax", where);
  return find_extreme(Op::Max, x, axes, keep);
}

NDArray argmin(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("argmin", where);
  return find_extreme(Op::Min, x, axes, keep);
}

NDArray any(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("any", where);
  return reduce(Op::Max, x, DType::Bool, axes, keep);
}

NDArray all(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("all", where);
  return reduce(Op::Min, x, DType::Bool, axes, keep);
}

NDArray count_nonzero(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("count_nonzero", where);
  return sum(x.astype(DType::Bool), axes, keep);
}

NDArray cumsum(const NDArray& x, Axis axis, SourceLocation where) {
  const Operation operation("cumsum", where);
  return scan(Op::Cumsum, x, axis);
}

NDArray cumsum(const NDArray& x, SourceLocation where) {
  const Operation operation("cumsum", where);
  return cumsum(reshape(x, {x.size()}), 0);
}

NDArray cumprod(const NDArray& x, Axis axis, SourceLocation where) {
  const Operation operation("cumprod", where);
  return is_complex(x.dtype()) ? complex_running_product(x, normalize_axis(axis, x))
                               : scan(Op::Cumprod, x, axis);
}

NDArray cumprod(const NDArray& x, SourceLocation where) {
  const Operation operation("cumprod", where);
  return cumprod(reshape(x, {x.size()}), 0);
}

}  // namespace lazuli
