// Counts, quantiles and covariances, and the reductions that leave NaN out.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// How often each of 0, 1, 2 and so on occurs among 1-D integers, as int64. It evaluates `x` to
/// find its largest. Inside a trace it cannot, so the result has exactly `minlength` bins.
[[nodiscard]] NDArray bincount(const NDArray& x, std::int64_t minlength = 0,
                               SourceLocation where = {});
/// The same with the sum of each value's weights, in their type.
[[nodiscard]] NDArray bincount(const NDArray& x, const NDArray& weights, std::int64_t minlength = 0,
                               SourceLocation where = {});

/// The result of `histogram`.
struct Histogram {
  NDArray counts;  ///< int64, or the sums of the weights.
  NDArray edges;   ///< One more than the bins. A bin has its lower edge, and the last has both.
};
/// Counts all elements in equal bins over a range: by default from the least to the greatest. NaN
/// and what lies outside are left out.
[[nodiscard]] Histogram histogram(const NDArray& x, std::int64_t bins = 10,
                                  std::optional<std::pair<double, double>> range = std::nullopt,
                                  const std::optional<NDArray>& weights = std::nullopt,
                                  SourceLocation where = {});
/// The same between these ascending edges.
[[nodiscard]] Histogram histogram(const NDArray& x, const NDArray& edges,
                                  const std::optional<NDArray>& weights = std::nullopt,
                                  SourceLocation where = {});

/// The middle element, or the mean of the two; NaN if there is one. Integers give float32.
[[nodiscard]] NDArray median(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The value below which the share `q` of the elements lies, interpolated linearly. `q` is from 0
/// to 1, and its axes come first in the result.
[[nodiscard]] NDArray quantile(const NDArray& x, const NDArrayOrScalar& q,
                               const Axes& axes = all_axes, KeepDims keep = KeepDims::No);
/// The covariances of the rows, whose columns are the observations, over `columns - ddof`.
[[nodiscard]] NDArray cov(const NDArray& x, std::int64_t ddof = 1, SourceLocation where = {});

// Each of these is the function without `nan` in its name, of the elements that are not NaN.

/// 0 if all are NaN.
[[nodiscard]] NDArray nansum(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, SourceLocation where = {});
/// 1 if all are NaN.
[[nodiscard]] NDArray nanprod(const NDArray& x, const Axes& axes = all_axes,
                              KeepDims keep = KeepDims::No, SourceLocation where = {});
/// NaN if all are.
[[nodiscard]] NDArray nanmax(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, SourceLocation where = {});
/// NaN if all are.
[[nodiscard]] NDArray nanmin(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, SourceLocation where = {});
/// NaN if all are.
[[nodiscard]] NDArray nanmean(const NDArray& x, const Axes& axes = all_axes,
                              KeepDims keep = KeepDims::No, SourceLocation where = {});
/// NaN unless there are more than `ddof`.
[[nodiscard]] NDArray nanvar(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, std::int64_t ddof = 0,
                             SourceLocation where = {});
/// The square root of `nanvar`.
[[nodiscard]] NDArray nanstd(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, std::int64_t ddof = 0,
                             SourceLocation where = {});
/// -1 if all are NaN.
[[nodiscard]] NDArray nanargmax(const NDArray& x, const Axes& axes = all_axes,
                                KeepDims keep = KeepDims::No, SourceLocation where = {});
/// -1 if all are NaN.
[[nodiscard]] NDArray nanargmin(const NDArray& x, const Axes& axes = all_axes,
                                KeepDims keep = KeepDims::No, SourceLocation where = {});
/// NaN if all are.
[[nodiscard]] NDArray nanmedian(const NDArray& x, const Axes& axes = all_axes,
                                KeepDims keep = KeepDims::No, SourceLocation where = {});
/// NaN if all are.
[[nodiscard]] NDArray nanquantile(const NDArray& x, const NDArrayOrScalar& q,
                                  const Axes& axes = all_axes, KeepDims keep = KeepDims::No);
/// A NaN counts as 0.
[[nodiscard]] NDArray nancumsum(const NDArray& x, Axis axis, SourceLocation where = {});
/// A NaN counts as 1.
[[nodiscard]] NDArray nancumprod(const NDArray& x, Axis axis, SourceLocation where = {});

/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<Histogram> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.counts, all.edges); }
};

}  // namespace lazuli
#pragma GCC visibility pop
