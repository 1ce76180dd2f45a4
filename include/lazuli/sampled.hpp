// Functions that are given by samples: their differences, interpolation and convolution.
#pragma once

#include <cstdint>
#include <optional>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// The differences of neighbours along an axis, taken `order` times. Of bools, whether they differ.
[[nodiscard]] NDArray diff(const NDArray& x, std::int64_t order = 1, Axis axis = -1,
                           SourceLocation where = {});
/// The slope along one axis, by central differences, and one-sided ones at the ends. `spacing` is
/// the distance between samples, or a 1-D array of their coordinates. For the derivative of a
/// function, see `grad`.
[[nodiscard]] NDArray gradient(const NDArray& x, const NDArrayOrScalar& spacing = 1,
                               Axis axis = -1);
/// The values at `x` of the straight lines through the points (`xp`, `fp`), which are 1-D, with
/// `xp` ascending. Outside them it is `left` or `right`: by default the nearest value.
[[nodiscard]] NDArray interp(const NDArrayOrScalar& x, const NDArray& xp, const NDArray& fp,
                             const std::optional<NDArrayOrScalar>& left = std::nullopt,
                             const std::optional<NDArrayOrScalar>& right = std::nullopt);

/// Which shifts a `convolve` gives.
enum class ConvolveMode : std::uint8_t {
  Full,   ///< All at which the arrays overlap.
  Same,   ///< The middle ones, as many as the longer array has elements.
  Valid,  ///< Those at which the shorter lies inside the longer.
};
/// The convolution of two 1-D arrays, as sums of products.
[[nodiscard]] NDArray convolve(const NDArray& a, const NDArray& v,
                               ConvolveMode mode = ConvolveMode::Full, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
