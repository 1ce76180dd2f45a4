// Values between the elements of an array. Integers give float32, except with `Nearest`.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Which neighbours count: the nearest, two on a line, or four on Keys's cubic.
enum class Interpolation : std::uint8_t { Nearest, Linear, Cubic };

/// The choices of `resize`, as in PyTorch's `interpolate`.
struct ResizeOptions {
  Interpolation method = Interpolation::Linear;  ///< `Nearest` is PyTorch's "nearest-exact".
  bool align_corners = false;  ///< Whether the end elements' centres line up, not their edges.
  bool antialias = false;  ///< Whether shrinking averages all that it passes over, as Pillow does.
};
/// Stretches the last axes to these sizes.
[[nodiscard]] NDArray resize(const NDArray& x, const Shape& sizes,
                             const ResizeOptions& options = {}, SourceLocation where = {});

/// How `interpolate` weighs the neighbours of a position.
struct InterpolationFilter {
  Interpolation method = Interpolation::Linear;  ///< Its curve.
  double width = 1;                              ///< How much that is stretched; at least 1.
  double cubic_slope = -0.75;                    ///< The cubic's slope at distance 1.
  bool repeats_edge = true;  ///< Otherwise neighbours outside the array have no weight.
};
/// The values at these positions along `axis`, where element i lies at position i.
[[nodiscard]] NDArray interpolate(const NDArray& x, const std::vector<double>& positions, Axis axis,
                                  const InterpolationFilter& filter = {},
                                  SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
