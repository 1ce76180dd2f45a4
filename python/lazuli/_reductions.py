"""Sums, extremes and their kin, over axes."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._fallback import like_numpy
from lazuli._types import (
    ArrayLike,
    AxisLike,
    DTypeLike,
    as_array,
    as_axes,
    as_dtype,
    axis_of,
    converted,
    inexact,
)

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "log_softmax",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "prod",
    "softmax",
    "std",
    "sum",
    "var",
]


_FOLDS = {name: number for number, name in enumerate(("sum", "max", "min", "argmax", "argmin"))}


def _folded(name: str, x: ndarray, axis: AxisLike, keepdims: bool) -> ndarray:
    total = _core.reduce_at_once(_FOLDS[name], x) if axis is None and not keepdims else None
    return getattr(functions, name)(x, as_axes(axis), bool(keepdims)) if total is None else total


def _total(
    function: Callable[..., ndarray], a: ArrayLike, dtype: DTypeLike, *options: Any
) -> ndarray:
    if dtype is None:
        return function(as_array(a), *options)
    return converted(function(converted(as_array(a), as_dtype(dtype)), *options), as_dtype(dtype))


@like_numpy
def sum(
    a: ArrayLike, axis: AxisLike = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> ndarray:
    """The sum. Integers give 64 bits."""
    if dtype is None:
        return _folded("sum", as_array(a), axis, keepdims)
    return _total(functions.sum, a, dtype, as_axes(axis), bool(keepdims))


@like_numpy
def prod(
    a: ArrayLike, axis: AxisLike = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> ndarray:
    """The product. Integers give 64 bits."""
    return _total(functions.prod, a, dtype, as_axes(axis), bool(keepdims))


@like_numpy
def mean(
    a: ArrayLike, axis: AxisLike = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> ndarray:
    """The mean."""
    return _total(functions.mean, inexact(a), dtype, as_axes(axis), bool(keepdims))


@like_numpy
def nansum(
    a: ArrayLike, axis: AxisLike = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> ndarray:
    """The sum of what is not NaN."""
    return _total(functions.nansum, a, dtype, as_axes(axis), bool(keepdims))


@like_numpy
def nanprod(
    a: ArrayLike, axis: AxisLike = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> ndarray:
    """The product of what is not NaN."""
    return _total(functions.nanprod, a, dtype, as_axes(axis), bool(keepdims))


@like_numpy
def nanmean(
    a: ArrayLike, axis: AxisLike = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> ndarray:
    """The mean of what is not NaN."""
    return _total(functions.nanmean, inexact(a), dtype, as_axes(axis), bool(keepdims))


@like_numpy
def max(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The largest element; NaN if there is one."""
    return _folded("max", as_array(a), axis, keepdims)


@like_numpy
def min(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The smallest element; NaN if there is one."""
    return _folded("min", as_array(a), axis, keepdims)


@like_numpy
def nanmax(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The largest element that is not NaN."""
    return functions.nanmax(as_array(a), as_axes(axis), bool(keepdims))


@like_numpy
def nanmin(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The smallest element that is not NaN."""
    return functions.nanmin(as_array(a), as_axes(axis), bool(keepdims))


@like_numpy
def argmax(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The position of the first largest element."""
    return _folded("argmax", as_array(a), axis, keepdims)


@like_numpy
def argmin(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The position of the first smallest element."""
    return _folded("argmin", as_array(a), axis, keepdims)


@like_numpy
def any(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """Whether any element is not zero."""
    return functions.any(as_array(a), as_axes(axis), bool(keepdims))


@like_numpy
def all(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """Whether no element is zero."""
    return functions.all(as_array(a), as_axes(axis), bool(keepdims))


@like_numpy
def count_nonzero(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """How many elements are not zero."""
    return functions.count_nonzero(as_array(a), as_axes(axis), bool(keepdims))


@like_numpy
def median(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The middle element, or the mean of the two."""
    return functions.median(inexact(a), as_axes(axis), bool(keepdims))


@like_numpy
def nanmedian(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """The median of what is not NaN."""
    return functions.nanmedian(inexact(a), as_axes(axis), bool(keepdims))


@like_numpy
def logsumexp(a: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False) -> ndarray:
    """`log(sum(exp(a)))`, without overflow."""
    return functions.logsumexp(inexact(a), as_axes(axis), bool(keepdims))


amax, amin = max, min


def softmax(x: ArrayLike, axis: AxisLike = -1) -> ndarray:
    """`exp(x) / sum(exp(x))`, without overflow."""
    return functions.softmax(inexact(x), as_axes(axis))


def log_softmax(x: ArrayLike, axis: AxisLike = -1) -> ndarray:
    """The logarithm of `softmax`, without underflow."""
    return functions.log_softmax(inexact(x), as_axes(axis))


@like_numpy
def var(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> ndarray:
    """The sum of squared deviations, over `count - ddof`. `correction` is the same as `ddof`."""
    x, lost = inexact(a), ddof if correction is None else correction
    if lost == int(lost) and lost >= 0:
        return functions.var(x, as_axes(axis), bool(keepdims), int(lost))
    plain = functions.var(x, as_axes(axis), bool(keepdims), 0)
    count = x.size // builtins.max(plain.size, 1)
    return plain * count / builtins.max(count - lost, 0)


@like_numpy
def std(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> ndarray:
    """The square root of `var`."""
    return _core.kernels["sqrt"][1](
        var(a, axis, ddof=ddof if correction is None else correction, keepdims=keepdims)
    )


@like_numpy
def nanvar(
    a: ArrayLike, axis: AxisLike = None, *, ddof: int = 0, keepdims: bool = False
) -> ndarray:
    """The variance of what is not NaN."""
    return functions.nanvar(inexact(a), as_axes(axis), bool(keepdims), ddof)


@like_numpy
def nanstd(
    a: ArrayLike, axis: AxisLike = None, *, ddof: int = 0, keepdims: bool = False
) -> ndarray:
    """The square root of `nanvar`."""
    return _core.kernels["sqrt"][1](nanvar(a, axis, ddof=ddof, keepdims=keepdims))


def _only_axis(x: ArrayLike, axis: int | None) -> int | None:
    if axis is None and as_array(x).ndim > 1:
        raise ValueError("an array with several axes needs `axis`")
    return axis


def _running(
    function: Callable[..., ndarray],
    a: ArrayLike,
    axis: int | None,
    dtype: DTypeLike,
    initial: int | None = None,
) -> ndarray:
    x = as_array(a)
    if axis is None or x.ndim == 0:
        x = functions.reshape(x, [x.size])
    along = axis_of(axis or 0, x.ndim)
    result = _total(function, x, dtype, along)
    if initial is None:
        return result
    widths = [(int(i == along), 0) for i in range(x.ndim)]
    return functions.pad_value(result, widths, as_array(initial, result.dtype))


@like_numpy
def cumsum(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> ndarray:
    """The running sum; by default of the flattened array."""
    return _running(functions.cumsum, a, axis, dtype)


@like_numpy
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> ndarray:
    """The running sum, which may start with 0."""
    return _running(functions.cumsum, x, _only_axis(x, axis), dtype, 0 if include_initial else None)


@like_numpy
def cumprod(a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None) -> ndarray:
    """The running product; by default of the flattened array."""
    return _running(functions.cumprod, a, axis, dtype)


@like_numpy
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike = None,
    include_initial: bool = False,
) -> ndarray:
    """The running product, which may start with 1."""
    return _running(
        functions.cumprod, x, _only_axis(x, axis), dtype, 1 if include_initial else None
    )
