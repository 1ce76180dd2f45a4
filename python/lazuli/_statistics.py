"""Histograms, quantiles, and functions that are given by samples."""

from __future__ import annotations

from typing import Any

from lazuli._arranging import concatenate
from lazuli._core import functions, ndarray
from lazuli._fallback import like_numpy
from lazuli._types import (
    FLOAT64,
    ArrayLike,
    AxisLike,
    as_array,
    as_axes,
    axes_of,
    axis_of,
    converted,
    inexact,
    promoted,
)
from lazuli._views import atleast_2d, broadcast_to

__all__ = [
    "average",
    "bincount",
    "convolve",
    "cov",
    "diff",
    "gradient",
    "histogram",
    "interp",
    "percentile",
    "quantile",
    "segment_sum",
]


def _in_double(a: ArrayLike) -> ndarray:
    return promoted([as_array(a), as_array(0.0)])[0]


@like_numpy
def average(
    a: ArrayLike, axis: AxisLike = None, weights: ArrayLike = None, *, keepdims: bool = False
) -> ndarray:
    """The mean, or the weighted one."""
    x = inexact(a)
    if weights is None:
        return x.mean(axis, keepdims=keepdims)
    if (shares := as_array(weights)).shape != x.shape:
        raise TypeError("only NumPy broadcasts the weights")
    return (x * shares).sum(axis, keepdims=keepdims) / shares.sum(axis, keepdims=keepdims)


@like_numpy
def quantile(
    a: ArrayLike, q: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False
) -> ndarray:
    """The value below which the share `q` of the elements lies, interpolated linearly."""
    x = inexact(a) if type(q) in (int, float) else promoted([inexact(a), inexact(q)])[0]
    return functions.quantile(x, as_array(q, FLOAT64), as_axes(axis), bool(keepdims))


@like_numpy
def percentile(
    a: ArrayLike, q: ArrayLike, axis: AxisLike = None, *, keepdims: bool = False
) -> ndarray:
    """`quantile`, with `q` out of 100."""
    return quantile(
        a, (q if type(q) in (int, float) else as_array(q)) / 100, axis, keepdims=keepdims
    )


@like_numpy
def cov(
    m: ArrayLike,
    y: ArrayLike = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> ndarray:
    """The covariances of the rows, or of the columns."""
    parts = [_in_double(x) for x in (m, y) if x is not None]
    rows = [atleast_2d(x) if rowvar or x.ndim < 2 else x.T for x in parts]
    return functions.cov(concatenate(rows), int(not bias) if ddof is None else ddof).squeeze()


@like_numpy
def bincount(x: ArrayLike, /, weights: ArrayLike = None, minlength: int = 0) -> ndarray:
    """How often each of 0, 1, 2 and so on occurs, or the sum of its weights."""
    return functions.bincount(
        as_array(x), None if weights is None else as_array(weights, FLOAT64), minlength
    )


@like_numpy
def histogram(
    a: ArrayLike, bins: Any = 10, range: Any = None, *, weights: ArrayLike = None
) -> tuple[ndarray, ndarray]:
    """The counts in equal bins, or in those between the edges `bins`; and the edges."""
    x, shares = inexact(a), None if weights is None else as_array(weights)
    if type(bins) is int:
        ends = None if range is None else (float(range[0]), float(range[1]))
        counts, edges = functions.histogram(x, bins, ends, shares)
    elif (edges := as_array(bins)).ndim == 1:
        counts, _ = functions.histogram_between(*promoted([x, edges]), shares)
    else:
        raise TypeError("only NumPy takes such bins")
    return counts if shares is None else converted(counts, shares.dtype), edges


@like_numpy
def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> ndarray:
    """The differences of neighbours along an axis, taken `n` times."""
    x = as_array(a)
    along = axis_of(axis, x.ndim)
    end = (*x.shape[:along], 1, *x.shape[along + 1 :])
    parts = [as_array(part) for part in (prepend, x, append) if part is not None]
    if len(parts) > 1 and n > 0:
        x = concatenate([part if part.ndim else broadcast_to(part, end) for part in parts], along)
    return functions.diff(x, n, along) if n else x


@like_numpy
def gradient(f: ArrayLike, *varargs: ArrayLike, axis: AxisLike = None) -> Any:
    """The slopes along each axis, by central differences. For a function's, see `grad`."""
    x = inexact(f)
    axes = list(range(x.ndim)) if axis is None else axes_of(axis, x.ndim)
    spacings = varargs * len(axes) if len(varargs) == 1 else varargs or (1.0,) * len(axes)
    slopes = tuple(
        converted(
            functions.gradient(
                x, as_array(spacing, None if getattr(spacing, "ndim", 0) else x.real.dtype), along
            ),
            x.dtype,
        )
        for spacing, along in zip(spacings, axes, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


@like_numpy
def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: Any = None, right: Any = None
) -> ndarray:
    """The values at `x` of the straight lines through the points (`xp`, `fp`)."""
    ends = [None if end is None else _in_double(end) for end in (left, right)]
    return functions.interp(_in_double(x), _in_double(xp), _in_double(fp), *ends)


@like_numpy
def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full") -> ndarray:
    """The convolution of two 1-D arrays."""
    return functions.convolve(
        *promoted([as_array(a), as_array(v)]), ("full", "same", "valid").index(mode)
    )


def segment_sum(x: ArrayLike, offsets: ArrayLike) -> ndarray:
    """Row `i` is the sum of `x[offsets[i]:offsets[i + 1]]`."""
    return functions.segment_sum(as_array(x), as_array(offsets))
