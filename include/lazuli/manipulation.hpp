// Ops that rearrange elements. Views among them cost nothing when they fuse into their consumer.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// The same elements in row-major order, with a new shape. One size may be -1, to be worked out.
[[nodiscard]] NDArray reshape(const NDArray& x, const Shape& shape, SourceLocation where = {});
/// Puts the axes in the order given; by default, reverses them.
[[nodiscard]] NDArray transpose(const NDArray& x, const Axes& order = all_axes,
                                SourceLocation where = {});
/// Exchanges two axes.
[[nodiscard]] NDArray swapaxes(const NDArray& x, Axis a, Axis b, SourceLocation where = {});
/// Exchanges the last two axes.
[[nodiscard]] NDArray matrix_transpose(const NDArray& x, SourceLocation where = {});
/// Moves axes to new positions. The others keep their order.
[[nodiscard]] NDArray moveaxis(const NDArray& x, const Axes& from, const Axes& to,
                               SourceLocation where = {});
/// Inserts axes of size 1, at these positions of the result.
[[nodiscard]] NDArray expand_dims(const NDArray& x, const Axes& axes, SourceLocation where = {});
/// Drops these axes, which must have size 1; by default, all that have.
[[nodiscard]] NDArray squeeze(const NDArray& x, const Axes& axes = all_axes,
                              SourceLocation where = {});
/// Repeats the array along new leading axes, and along those of size 1.
[[nodiscard]] NDArray broadcast_to(const NDArray& x, const Shape& shape, SourceLocation where = {});
/// Each array, broadcast to the shape that all of them give.
[[nodiscard]] std::vector<NDArray> broadcast_arrays(const std::vector<NDArray>& arrays,
                                                    SourceLocation where = {});
/// Joins arrays along an existing axis. Their types are promoted.
[[nodiscard]] NDArray concatenate(const std::vector<NDArray>& arrays, Axis axis = 0,
                                  SourceLocation where = {});
/// Joins arrays of one shape along a new axis.
[[nodiscard]] NDArray stack(const std::vector<NDArray>& arrays, Axis axis = 0,
                            SourceLocation where = {});
/// The slices along an axis, each without it.
[[nodiscard]] std::vector<NDArray> unstack(const NDArray& x, Axis axis = 0,
                                           SourceLocation where = {});
/// Cuts an axis into `count` equal parts.
[[nodiscard]] std::vector<NDArray> split(const NDArray& x, std::int64_t count, Axis axis = 0,
                                         SourceLocation where = {});
/// Cuts an axis before each of these positions.
[[nodiscard]] std::vector<NDArray> split_at(const NDArray& x, const Shape& positions, Axis axis = 0,
                                            SourceLocation where = {});
/// Reverses these axes; by default, all.
[[nodiscard]] NDArray flip(const NDArray& x, const Axes& axes = all_axes,
                           SourceLocation where = {});
/// Moves the elements `shift` places up each axis. Those that pass its end come in at its start.
[[nodiscard]] NDArray roll(const NDArray& x, std::int64_t shift, const Axes& axes,
                           SourceLocation where = {});
/// The same with a shift for each axis.
[[nodiscard]] NDArray roll(const NDArray& x, const Shape& shifts, const Axes& axes,
                           SourceLocation where = {});
/// The same in row-major order, over the whole array.
[[nodiscard]] NDArray roll(const NDArray& x, std::int64_t shift, SourceLocation where = {});
/// Repeats the whole array, this often along each of its last axes.
[[nodiscard]] NDArray tile(const NDArray& x, const Shape& counts, SourceLocation where = {});
/// Repeats each element `count` times along an axis.
[[nodiscard]] NDArray repeat(const NDArray& x, std::int64_t count, Axis axis,
                             SourceLocation where = {});
/// The same for the flattened array.
[[nodiscard]] NDArray repeat(const NDArray& x, std::int64_t count, SourceLocation where = {});
/// Repeats each element along an axis as often as its own integer says. It evaluates `counts` to
/// add them up, so they cannot depend on an argument inside `compile`.
[[nodiscard]] NDArray repeat(const NDArray& x, const NDArray& counts, Axis axis,
                             SourceLocation where = {});
/// The same for the flattened array.
[[nodiscard]] NDArray repeat(const NDArray& x, const NDArray& counts, SourceLocation where = {});

/// How much to add before and after each of the last axes: `{{1, 1}, {0, 2}}`.
using Widths = std::vector<std::pair<std::int64_t, std::int64_t>>;
/// What surrounds `a b c`.
enum class PadMode : std::uint8_t {
  Edge,       ///< `a a | a b c | c c`
  Reflect,    ///< `c b | a b c | b a`
  Symmetric,  ///< `b a | a b c | c b`
  Wrap,       ///< `b c | a b c | a b`
};
/// Surrounds the array with a value.
[[nodiscard]] NDArray pad(const NDArray& x, const Widths& widths, const NDArrayOrScalar& value = 0);
/// Surrounds it with its own elements.
[[nodiscard]] NDArray pad(const NDArray& x, const Widths& widths, PadMode mode,
                          SourceLocation where = {});

/// Zeros each matrix above a diagonal: 0 is the main one, and 1 is the next above it.
[[nodiscard]] NDArray tril(const NDArray& x, std::int64_t diagonal = 0, SourceLocation where = {});
/// Zeros each matrix below a diagonal.
[[nodiscard]] NDArray triu(const NDArray& x, std::int64_t diagonal = 0, SourceLocation where = {});
/// A diagonal of each matrix, as the last axis.
[[nodiscard]] NDArray diagonal(const NDArray& x, std::int64_t offset = 0,
                               SourceLocation where = {});
/// Of a 1-D array, the matrix that has it as a diagonal. Of a matrix, that diagonal.
[[nodiscard]] NDArray diag(const NDArray& x, std::int64_t offset = 0, SourceLocation where = {});

/// A view of the windows of `size` elements, `dilation` apart, that start every `step` along an
/// axis. That axis then counts the windows, and a new last one runs over each.
[[nodiscard]] NDArray sliding_windows(const NDArray& x, std::int64_t size, Axis axis = -1,
                                      std::int64_t step = 1, std::int64_t dilation = 1,
                                      SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
