// Reading and replacing elements at positions that come from data. Indices are integers, and
// negative ones count from the end. One that is out of range makes the call throw, which evaluates
// the indices unless their range is known. Inside `compile`, the compiled function's call throws.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Picks positions along `axis`, which the axes of `indices` replace.
[[nodiscard]] NDArray take(const NDArray& x, const NDArray& indices, Axis axis,
                           SourceLocation where = {});
/// Picks from the flattened array.
[[nodiscard]] NDArray take(const NDArray& x, const NDArray& indices, SourceLocation where = {});
/// Picks positions along `axis`, for each line its own. `indices` has as many axes as `x`, and the
/// two broadcast along the others.
[[nodiscard]] NDArray take_along_axis(const NDArray& x, const NDArray& indices, Axis axis,
                                      SourceLocation where = {});

/// `size` elements along `axis`, from a start that may be known only when the graph runs. All of
/// them must be in range.
[[nodiscard]] NDArray dynamic_slice(const NDArray& x, const NDArrayOrScalar& start,
                                    std::int64_t size, Axis axis = 0);
/// A new array with `patch` in place of such a slice. `patch` has as many axes as `x`, broadcasts
/// along the others, and is converted to the type of `x`.
[[nodiscard]] NDArray dynamic_update_slice(const NDArray& x, const NDArray& patch,
                                           const NDArrayOrScalar& start, Axis axis = 0);

/// What a scatter makes of an element and its update.
enum class Combine : std::uint8_t { Replace, Add, Multiply, Max, Min };

/// A new array with `updates` put where `take_along_axis` would read. They are converted to the
/// type of `x`, broadcast with the indices, and applied in order, so of two at one place the last
/// replaces the first. 1-D indices select whole slices along the axis, as they do in `take`.
[[nodiscard]] NDArray scatter(const NDArray& x, const NDArray& indices,
                              const NDArrayOrScalar& updates, Axis axis = 0,
                              Combine combine = Combine::Replace);
/// `scatter` with `Combine::Add`: `scatter_add(zeros({n}), bins, 1)` is a histogram.
[[nodiscard]] NDArray scatter_add(const NDArray& x, const NDArray& indices,
                                  const NDArrayOrScalar& updates, Axis axis = 0);

/// For each axis, the coordinates of the non-zero elements, in row-major order. It evaluates `x` to
/// count them, so it cannot be used inside `compile`.
[[nodiscard]] std::vector<NDArray> nonzero(const NDArray& x, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
