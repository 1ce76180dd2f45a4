// Ops that rearrange elements. Views among them cost nothing when they fuse into their consumer.
#pragma once

#include <vector>

#include "lazuli/ndarray.hpp"

namespace lazuli {

/// The same elements in row-major order, with a new shape. One size may be -1, to be worked out.
NDArray reshape(const NDArray& x, const Shape& shape, SourceLocation where = {});
/// Puts the axes in the order given; by default, reverses them.
NDArray transpose(const NDArray& x, const Axes& order = all_axes, SourceLocation where = {});
/// Exchanges two axes.
NDArray swapaxes(const NDArray& x, Axis a, Axis b, SourceLocation where = {});
/// Inserts axes of size 1, at these positions of the result.
NDArray expand_dims(const NDArray& x, const Axes& axes, SourceLocation where = {});
/// Drops these axes, which must have size 1; by default, all that have.
NDArray squeeze(const NDArray& x, const Axes& axes = all_axes, SourceLocation where = {});
/// Repeats the array along new leading axes, and along those of size 1.
NDArray broadcast_to(const NDArray& x, const Shape& shape, SourceLocation where = {});
/// Joins arrays along an existing axis. Their types are promoted.
NDArray concatenate(const std::vector<NDArray>& arrays, Axis axis = 0, SourceLocation where = {});
/// Picks positions along `axis`, which the axes of `indices` replace. Negative indices count from
/// the end. One that is out of range makes the evaluation throw.
NDArray take(const NDArray& x, const NDArray& indices, Axis axis, SourceLocation where = {});
/// Picks from the flattened array.
NDArray take(const NDArray& x, const NDArray& indices, SourceLocation where = {});

}  // namespace lazuli
