// Ops that combine the elements along some axes. A reduction takes any axes, and by default all.
#pragma once

#include <cstdint>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// The sum. Bools and signed integers give int64, and unsigned integers uint64.
[[nodiscard]] NDArray sum(const NDArray& x, const Axes& axes = all_axes,
                          KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The product, with the same type as the sum.
[[nodiscard]] NDArray prod(const NDArray& x, const Axes& axes = all_axes,
                           KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The largest element; NaN if there is one. Throws for an empty axis.
[[nodiscard]] NDArray max(const NDArray& x, const Axes& axes = all_axes,
                          KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The smallest element; NaN if there is one. Throws for an empty axis.
[[nodiscard]] NDArray min(const NDArray& x, const Axes& axes = all_axes,
                          KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The mean. Integers give float32.
[[nodiscard]] NDArray mean(const NDArray& x, const Axes& axes = all_axes,
                           KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The variance: the sum of squared deviations over `count - ddof`. Integers give float32.
[[nodiscard]] NDArray var(const NDArray& x, const Axes& axes = all_axes,
                          KeepDims keep = KeepDims::No, std::int64_t ddof = 0,
                          SourceLocation where = {});
/// The square root of `var`; NumPy's `std`.
[[nodiscard]] NDArray stddev(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, std::int64_t ddof = 0,
                             SourceLocation where = {});
/// `log(sum(exp(x)))`, without overflow. Integers give float32.
[[nodiscard]] NDArray logsumexp(const NDArray& x, const Axes& axes = all_axes,
                                KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The position of the first NaN or else the first largest element, row-major over `axes`.
[[nodiscard]] NDArray argmax(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, SourceLocation where = {});
/// The position of the first NaN or else the first smallest element, row-major over `axes`.
[[nodiscard]] NDArray argmin(const NDArray& x, const Axes& axes = all_axes,
                             KeepDims keep = KeepDims::No, SourceLocation where = {});
/// Whether any element is non-zero.
[[nodiscard]] NDArray any(const NDArray& x, const Axes& axes = all_axes,
                          KeepDims keep = KeepDims::No, SourceLocation where = {});
/// Whether every element is non-zero.
[[nodiscard]] NDArray all(const NDArray& x, const Axes& axes = all_axes,
                          KeepDims keep = KeepDims::No, SourceLocation where = {});
/// How many elements are non-zero, as int64.
[[nodiscard]] NDArray count_nonzero(const NDArray& x, const Axes& axes = all_axes,
                                    KeepDims keep = KeepDims::No, SourceLocation where = {});

/// The running sum along an axis, with the type of `sum`.
[[nodiscard]] NDArray cumsum(const NDArray& x, Axis axis, SourceLocation where = {});
/// The same over the flattened array.
[[nodiscard]] NDArray cumsum(const NDArray& x, SourceLocation where = {});
/// The running product along an axis, with the type of `prod`.
[[nodiscard]] NDArray cumprod(const NDArray& x, Axis axis, SourceLocation where = {});
/// The same over the flattened array.
[[nodiscard]] NDArray cumprod(const NDArray& x, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
