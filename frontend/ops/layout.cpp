// Ops that repeat, cut, reverse and extend arrays. All but `sliding_windows` are compositions.
#include <algorithm>

#include "frontend/lazy/weak.hpp"
#include "frontend/ops/compose.hpp"
#include "ir/convolution.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

namespace {

std::int64_t modulo(std::int64_t a, std::int64_t b) { return (a % b + b) % b; }

// The element that position `place`, which may lie outside, repeats.
std::int64_t source_of(std::int64_t place, std::int64_t size, PadMode mode) {
  if (mode == PadMode::Edge || size == 1) return std::clamp<std::int64_t>(place, 0, size - 1);
  if (mode == PadMode::Wrap) return modulo(place, size);
  const std::int64_t period = mode == PadMode::Reflect ? 2 * size - 2 : 2 * size;
  const std::int64_t phase = modulo(place, period);
  return phase < size ? phase : period - phase - (mode == PadMode::Reflect ? 0 : 1);
}

// Positions `first` up to `last` along the axis.
void add_border(std::vector<NDArray>& pieces, const NDArray& x, std::int64_t axis,
                std::int64_t first, std::int64_t last, PadMode mode) {
  if (first == last) return;
  const std::int64_t size = x.shape(axis);
  if (mode == PadMode::Edge || size == 1) {
    const std::int64_t edge = source_of(first, size, mode);
    pieces.push_back(repeat(x(along(axis, Slice{edge, edge + 1})), last - first, axis));
    return;
  }
  if (last - first >= size) {  // It goes round more than once.
    Shape whole = x.shape();
    whole[axis] = last - first;
    check_shape(whole);
    std::vector<std::int64_t> places(last - first);
    for (std::int64_t i = first; i < last; ++i) places[i - first] = source_of(i, size, mode);
    pieces.push_back(take(x, host_array(places, {last - first}, x.device()), axis));
    return;
  }
  const std::int64_t start = source_of(first, size, mode), end = source_of(last - 1, size, mode);
  const NDArray piece = x(along(axis, Slice{std::min(start, end), std::max(start, end) + 1}));
  pieces.push_back(start <= end ? piece : flip(piece, axis));
}

// Checks them, and gives every axis its pair.
Widths for_all_axes(const NDArray& x, Widths widths) {
  if (std::ssize(widths) > x.ndim())
    fail(widths.size(), " pairs of widths are too many for the shape ", x.shape());
  for (const auto& [before, after] : widths) {
    if (std::min(before, after) < 0 || std::max(before, after) > ir::kMaxElements)
      fail("the widths ", Shape{before, after}, " must be from 0 to 2^56; slice to cut an array");
  }
  widths.insert(widths.begin(), x.ndim() - widths.size(), {0, 0});
  return widths;
}

NDArray triangle(const NDArray& x, std::int64_t diagonal, bool is_lower) {
  check_matrices(x.shape());
  const std::int64_t rows = x.shape(-2), columns = x.shape(-1);
  const NDArray distance = positions({columns}, x.device()) - positions({rows, 1}, x.device());
  diagonal = std::clamp(diagonal, -rows, columns);
  return where(is_lower ? distance <= diagonal : distance >= diagonal, x, literal(0, x));
}

}  // namespace

NDArray stack(const std::vector<NDArray>& arrays, Axis axis, SourceLocation where) {
  const Operation operation("stack", where);
  std::vector<NDArray> slices;
  for (const NDArray& x : arrays) {
    if (x.shape() != arrays[0].shape())
      fail("the shapes ", arrays[0].shape(), " and ", x.shape(), " differ");
    slices.push_back(expand_dims(x, axis.value));
  }
  return concatenate(slices, axis);
}

std::vector<NDArray> unstack(const NDArray& x, Axis axis, SourceLocation where) {
  const Operation operation("unstack", where);
  const std::int64_t cut = normalize_axis(axis, x);
  std::vector<NDArray> slices;
  for (std::int64_t i = 0; i < x.shape(cut); ++i) slices.push_back(x(along(cut, i)));
  return slices;
}

std::vector<NDArray> split_at(const NDArray& x, const Shape& positions, Axis axis,
                              SourceLocation where) {
  const Operation operation("split_at", where);
  const std::int64_t cut = normalize_axis(axis, x);
  std::vector<NDArray> parts;
  std::int64_t start = 0;
  for (const std::int64_t stop : positions)
    parts.push_back(x(along(cut, Slice{std::exchange(start, stop), stop})));
  parts.push_back(x(along(cut, Slice{.start = start})));
  return parts;
}

std::vector<NDArray> split(const NDArray& x, std::int64_t count, Axis axis, SourceLocation where) {
  const Operation operation("split", where);
  const std::int64_t size = x.shape(axis);
  if (count < 1 || size % count != 0)
    fail("an axis of size ", size, " has no ", count, " equal parts; use split_at");
  Shape cuts;
  for (std::int64_t i = 1; i < count; ++i) cuts.push_back(i * (size / count));
  return split_at(x, cuts, axis);
}

NDArray flip(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("flip", where);
  std::vector<Index> index(x.ndim(), Slice{});
  for (const std::int64_t axis : normalize_axes(axes, x.ndim(), x.shape()))
    index[axis] = Slice{.step = -1};
  return x(index);
}

NDArray roll(const NDArray& x, const Shape& shifts, const Axes& axes, SourceLocation where) {
  const Operation operation("roll", where);
  const ir::Dims list = axes.is_all() ? ir::counting(0, x.ndim()) : axes.list();
  if (shifts.size() != list.size() && shifts.size() != 1)
    fail("there are ", shifts.size(), " shifts for ", list.size(), " axes");
  NDArray rolled = reshape(x, x.shape());
  for (std::size_t i = 0; i < list.size(); ++i) {
    const std::int64_t size = x.shape(list[i]), shift = shifts[shifts.size() == 1 ? 0 : i];
    if (size == 0 || shift % size == 0) continue;
    const std::vector<NDArray> parts = split_at(rolled, {size - modulo(shift, size)}, list[i]);
    rolled = concatenate({parts[1], parts[0]}, list[i]);
  }
  return rolled;
}

NDArray roll(const NDArray& x, std::int64_t shift, const Axes& axes, SourceLocation where) {
  return roll(x, Shape{shift}, axes, where);
}

NDArray roll(const NDArray& x, std::int64_t shift, SourceLocation where) {
  const Operation operation("roll", where);
  return reshape(roll(reshape(x, {x.size()}), shift, 0), x.shape());
}

NDArray tile(const NDArray& x, const Shape& counts, SourceLocation where) {
  const Operation operation("tile", where);
  const std::size_t rank = std::max<std::size_t>(x.ndim(), counts.size());
  const Shape sizes = ir::with_rank(x.shape(), rank), times = ir::with_rank(counts, rank);
  Shape spaced, repeated, result;
  for (std::size_t i = 0; i < rank; ++i) {
    if (times[i] != 1) {
      spaced.push_back(1);
      repeated.push_back(times[i]);
    }
    spaced.push_back(sizes[i]);
    repeated.push_back(sizes[i]);
    check_shape(repeated);
    result.push_back(times[i] * sizes[i]);
  }
  return reshape(broadcast_to(reshape(x, spaced), repeated), result);
}

NDArray repeat(const NDArray& x, std::int64_t count, Axis axis, SourceLocation where) {
  const Operation operation("repeat", where);
  const std::int64_t repeated = normalize_axis(axis, x);
  Shape shape = x.shape();
  shape.insert(shape.begin() + repeated + 1, count);
  const NDArray copies = broadcast_to(expand_dims(x, repeated + 1), shape);
  shape.erase(shape.begin() + repeated + 1);
  shape[repeated] *= count;
  return reshape(copies, shape);
}

NDArray repeat(const NDArray& x, std::int64_t count, SourceLocation where) {
  const Operation operation("repeat", where);
  return repeat(reshape(x, {x.size()}), count, 0);
}

// A result's source is the number of elements whose copies end at or before it.
NDArray repeat(const NDArray& x, const NDArray& counts, Axis axis, SourceLocation where) {
  const Operation operation("repeat", where);
  const std::int64_t size = x.shape(axis);
  if (!is_integer(counts.dtype())) fail("the counts must be integers, not ", counts.dtype());
  if (counts.ndim() > 1 || (counts.size() != 1 && counts.size() != size))
    fail("the counts ", counts.shape(), " must be one, or one for each of the ", size, " elements");
  if (any(counts < 0 || counts.astype(DType::UInt64) > ir::kMaxElements).item<bool>())
    fail("each count must be from 0 to 2^56");
  if (counts.size() == 1) return repeat(x, counts.item<std::int64_t>(), axis);
  const NDArray ends = cumsum(counts.astype(DType::Int64));
  const std::int64_t total = size > 0 ? ends(-1).item<std::int64_t>() : 0;
  const NDArray marks = scatter_add(broadcast_to(literal(0, ends), {total + 1}), ends, 1);
  const DeferredIndexChecks in_range;
  return take(x, cumsum(marks)(Slice{.stop = total}), axis);
}

NDArray repeat(const NDArray& x, const NDArray& counts, SourceLocation where) {
  const Operation operation("repeat", where);
  return repeat(reshape(x, {x.size()}), counts, 0);
}

NDArray pad(const NDArray& x, const Widths& widths, const NDArrayOrScalar& value) {
  const Operation operation("pad", value);
  Shape shape = x.shape();
  std::vector<Index> inside;
  for (std::int64_t* size = shape.begin(); const auto& [before, after] : for_all_axes(x, widths)) {
    inside.emplace_back(Slice{before, before + *size});
    *size++ += before + after;
  }
  if (shape == x.shape()) return reshape(x, shape);
  return broadcast_to(Internals::wrap(record_operand(value, x.dtype(), x.device())), shape)
      .at(inside)
      .set(x);
}

NDArray pad(const NDArray& x, const Widths& widths, PadMode mode, SourceLocation where) {
  const Operation operation("pad", where);
  NDArray result = reshape(x, x.shape());
  for (std::int64_t axis = -1; const auto& [before, after] : for_all_axes(x, widths)) {
    const std::int64_t size = x.shape(++axis);
    if (before + after == 0) continue;
    if (size == 0)
      fail("axis ", axis, " of the shape ", x.shape(), " is empty, so it has nothing to repeat");
    std::vector<NDArray> pieces;
    add_border(pieces, result, axis, -before, 0, mode);
    pieces.push_back(result);
    add_border(pieces, result, axis, size, size + after, mode);
    result = concatenate(pieces, axis);
  }
  return result;
}

NDArray tril(const NDArray& x, std::int64_t diagonal, SourceLocation where) {
  const Operation operation("tril", where);
  return triangle(x, diagonal, true);
}

NDArray triu(const NDArray& x, std::int64_t diagonal, SourceLocation where) {
  const Operation operation("triu", where);
  return triangle(x, diagonal, false);
}

NDArray diagonal(const NDArray& x, std::int64_t offset, SourceLocation where) {
  const Operation operation("diagonal", where);
  check_matrices(x.shape());
  const std::int64_t rows = x.shape(-2), columns = x.shape(-1),
                     k = std::clamp(offset, -rows, columns);
  const std::int64_t count = k < 0 ? std::min(rows + k, columns) : std::min(rows, columns - k),
                     first = k < 0 ? -k * columns : k;
  const NDArray flat =
      reshape(x, ir::joined({ir::part(x.shape(), 0, x.ndim() - 2), {rows * columns}}));
  return flat(ellipsis, Slice{first, first + count * (columns + 1), columns + 1});
}

NDArray diag(const NDArray& x, std::int64_t offset, SourceLocation where) {
  const Operation operation("diag", where);
  if (x.ndim() == 2) return diagonal(x, offset);
  if (x.ndim() != 1) fail("it takes a 1-D array or a matrix, not the shape ", x.shape());
  const std::int64_t k = std::clamp(offset, -ir::kMaxElements, ir::kMaxElements);
  const NDArray by_column = pad(x, {{std::max<std::int64_t>(k, 0), std::max<std::int64_t>(-k, 0)}});
  const std::int64_t side = by_column.size();
  return lazuli::where(positions({side}, x.device()) - positions({side, 1}, x.device()) == k,
                       by_column, literal(0, x));
}

NDArray sliding_windows(const NDArray& x, std::int64_t size, Axis axis, std::int64_t step,
                        std::int64_t dilation, SourceLocation where) {
  const Operation operation("sliding_windows", where);
  const std::int64_t moving = normalize_axis(axis, x);
  if (std::min({size, step, dilation}) < 1)
    fail("the size, the step and the dilation must be positive, not ", Shape{size, step, dilation});
  Shape shape = x.shape();
  const __int128_t room = shape[moving] - ir::window_span(size, dilation);
  if (room < 0)
    fail("a window of ", size, " elements, ", dilation, " apart, does not fit axis ", moving,
         " of the shape ", shape);
  shape[moving] = static_cast<std::int64_t>(room) / step + 1;
  shape.push_back(size);
  const auto attributes = ir::Attributes::of_sliding(
      {{moving}, {shape[moving] > 1 ? step : 1}, {size > 1 ? dilation : 1}});
  return on_each_form(x, [&](const NodePtr& node) {
    return record(ir::Op::Unfold, node->dtype, shape, {node}, attributes);
  });
}

}  // namespace lazuli
