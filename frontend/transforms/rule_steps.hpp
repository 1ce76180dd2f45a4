// Small steps that the rules of several ops take.
#pragma once

#include <algorithm>

#include "frontend/lazy/record.hpp"
#include "frontend/ops/compose.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli::frontend {

inline NDArray filled(double value, const NDArray& like, const Shape& shape) {
  return broadcast_to(literal(value, like), shape);
}

inline NDArray window_of(const NDArray& x, const ir::Window& window, const Shape& shape) {
  return Internals::wrap(record(ir::Op::Slice, x.dtype(), shape, {Internals::node(x)},
                                ir::Attributes::of_window(window)));
}

inline NDArray with_window(const NDArray& x, const ir::Window& window, const NDArray& patch) {
  return Internals::wrap(record(ir::Op::Update, x.dtype(), x.shape(),
                                {Internals::node(x), Internals::node(patch)},
                                ir::Attributes::of_window(window)));
}

inline NDArray cut(const NDArray& x, std::int64_t axis, std::int64_t start, std::int64_t count) {
  return x(along(axis, Slice{start, start + count}));
}

// Negative widths cut.
inline NDArray padded(const NDArray& x, std::int64_t axis, std::int64_t before, std::int64_t after,
                      double fill) {
  Widths widths(x.ndim() - axis);
  widths[0] = {std::max<std::int64_t>(before, 0), std::max<std::int64_t>(after, 0)};
  return cut(pad(x, widths, literal(fill, x)), axis, widths[0].first - before,
             x.shape(axis) + before + after);
}

// Element i is `x[i - distance]`, or `fill` where there is none.
inline NDArray shifted(const NDArray& x, std::int64_t axis, std::int64_t distance, double fill) {
  return padded(x, axis, distance, -distance, fill);
}

// `shape`, with these sizes in place of the one on the axis.
inline Shape replacing(const Shape& shape, std::int64_t axis, const Shape& sizes) {
  return ir::joined({ir::part(shape, 0, axis), sizes, ir::part(shape, axis + 1, shape.size())});
}

}  // namespace lazuli::frontend
