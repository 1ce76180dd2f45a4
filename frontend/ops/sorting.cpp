#include "lazuli/sorting.hpp"

#include "frontend/lazy/record.hpp"
#include "frontend/ops/composed.hpp"
#include "lazuli/creation.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

namespace {

NDArray first_positions(const NDArray& x, std::int64_t count, Axis axis, Order order) {
  const std::int64_t along = normalize_axis(axis, x);
  Shape shape = x.shape();
  if (count < 0 || count > shape[along])
    fail("k is ", count, ", and axis ", along, " of the shape ", shape, " has only 0 to ",
         shape[along], " to give");
  shape[along] = count;
  return Internals::wrap(
      record(order == Order::Ascending ? ir::Op::Argsort : ir::Op::ArgsortDescending, DType::Int64,
             shape, {Internals::node(x)}, ir::Attributes::of_axis(along)));
}

}  // namespace

NDArray argsort(const NDArray& x, Axis axis, Order order, SourceLocation where) {
  const Operation operation("argsort", where);
  return first_positions(x, x.shape(axis), axis, order);
}

NDArray sort(const NDArray& x, Axis axis, Order order, SourceLocation where) {
  const Operation operation("sort", where);
  return take_along_axis(x, argsort(x, axis, order), axis);
}

TopK top_k(const NDArray& x, std::int64_t k, Axis axis, Order order, SourceLocation where) {
  const Operation operation("top_k", where);
  const NDArray indices = first_positions(x, k, axis, order);
  return {take_along_axis(x, indices, axis), indices};
}

// Each step halves the range, for all values alike.
NDArray searchsorted(const NDArray& sorted, const NDArrayOrScalar& values, Side side) {
  const Operation operation("searchsorted", values);
  if (sorted.ndim() != 1) fail("the sorted array must be 1-D, not ", sorted.shape());
  const NDArrayOrScalar table = sorted;
  const NDArray x = as_array(values, common_type({&table, &values}));
  const auto number = [&](std::int64_t value) {
    return full_like(literal(0, DType::Int64, x.device()), value);
  };
  const DeferredIndexChecks in_range;
  const auto comes_before = [&](const NDArray& place) {
    const NDArray y = take(sorted, place, 0);
    if (!is_floating(x.dtype())) return side == Side::Left ? y < x : y <= x;
    return side == Side::Left ? !(x <= y) && !isnan(y) : y <= x || isnan(x);
  };
  NDArray first = broadcast_to(number(0), x.shape());
  if (sorted.size() == 0) return first;
  for (std::int64_t count = sorted.size(); count > 1; count -= count / 2) {
    const NDArray middle = first + count / 2;
    first = where(comes_before(middle), middle, first);
  }
  return first + comes_before(first).astype(DType::Int64);
}

Unique unique_all(const NDArray& x, Axis axis, SourceLocation where) {
  const Operation operation("unique_all", where);
  const std::int64_t along = normalize_axis(axis, x);
  const std::int64_t count = x.shape(along);
  ir::Dims order = ir::counting(0, x.ndim());
  order.erase(order.begin() + along);
  NDArray rows = transpose(x, ir::joined({{along}, order}));
  if (is_complex(x.dtype()))
    rows = lazuli::where(expand_dims(isnan(rows), -1), NAN, stack({real(rows), imag(rows)}, -1));
  const std::int64_t width = ir::element_count(ir::part(rows.shape(), 1, rows.ndim()));
  rows = reshape(rows, {count, width});
  eval(rows);
  const DeferredIndexChecks in_range;

  // Stable sorts by each column, from the last, leave the rows in lexicographic order.
  NDArray sorted = positions({count}, x.device()).astype(DType::Int64);
  for (std::int64_t column = width; column-- > 0;)
    sorted = take(sorted, argsort(take(rows(Slice{}, column), sorted)));
  eval(sorted);
  const NDArray own = take(rows, sorted, 0), previous = roll(own, 1, 0);
  const NDArray is_first = any(own != previous && !(isnan(own) && isnan(previous)), 1) ||
                           positions({count}, x.device()) == 0;
  const NDArray starts = nonzero(is_first)[0];
  const NDArray indices = take(sorted, starts);
  const NDArray ends = pad(starts, {{0, 1}}, count)(Slice{.start = 1});
  return {take(x, indices, along), indices,
          scatter(zeros_like(sorted), sorted, cumsum(is_first) - 1), ends - starts};
}

Unique unique_all(const NDArray& x, SourceLocation where) {
  const Operation operation("unique_all", where);
  return unique_all(reshape(x, {x.size()}), 0);
}

NDArray unique(const NDArray& x, SourceLocation where) {
  const Operation operation("unique", where);
  return unique_all(x).values;
}

}  // namespace lazuli
