"""Functions that join, repeat, pick or sort elements, into a new array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazuli._core import functions, ndarray
from lazuli._fallback import like_numpy
from lazuli._types import (
    INT64,
    ArrayLike,
    AxisLike,
    as_array,
    as_shape,
    axis_of,
    converted,
    promoted,
)
from lazuli._views import atleast_1d, atleast_2d, diagonal

__all__ = [
    "append",
    "argsort",
    "argwhere",
    "column_stack",
    "concat",
    "concatenate",
    "diag",
    "dynamic_slice",
    "dynamic_update_slice",
    "flatnonzero",
    "hstack",
    "nonzero",
    "pad",
    "put",
    "repeat",
    "roll",
    "searchsorted",
    "sort",
    "stack",
    "take",
    "take_along_axis",
    "tile",
    "top_k",
    "tril",
    "triu",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "vstack",
]


def _flat(a: ArrayLike) -> ndarray:
    x = as_array(a)
    return functions.reshape(x, [x.size])


def _along(a: ArrayLike, axis: int | None) -> tuple[ndarray, int]:
    x = as_array(a)
    return (_flat(x), 0) if axis is None else (x, axis_of(axis, x.ndim))


@like_numpy
def concatenate(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> ndarray:
    """The arrays, joined along an axis, or else flattened."""
    parts = [_flat(x) if axis is None else as_array(x) for x in arrays]
    return functions.concatenate(promoted(parts), axis or 0)


concat = concatenate


@like_numpy
def stack(arrays: Sequence[ArrayLike], axis: int = 0) -> ndarray:
    """The arrays, joined along a new axis."""
    return functions.stack(promoted([as_array(x) for x in arrays]), axis)


@like_numpy
def vstack(tup: Sequence[ArrayLike]) -> ndarray:
    """The arrays as rows, one below the other."""
    return concatenate([atleast_2d(x) for x in tup])


@like_numpy
def hstack(tup: Sequence[ArrayLike]) -> ndarray:
    """The arrays side by side."""
    parts = [atleast_1d(x) for x in tup]
    return concatenate(parts, int(bool(parts) and parts[0].ndim > 1))


@like_numpy
def column_stack(tup: Sequence[ArrayLike]) -> ndarray:
    """The arrays as columns, side by side."""
    return concatenate([x if x.ndim > 1 else _flat(x)[:, None] for x in map(as_array, tup)], 1)


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """`values` after `arr`."""
    return concatenate((arr, values), axis)


@like_numpy
def roll(a: ArrayLike, shift: Any, axis: AxisLike = None) -> ndarray:
    """The elements, moved around these axes, or else around the flattened array."""
    x = as_array(a)
    if axis is None:
        return functions.reshape(roll(_flat(x), shift, 0), x.shape)
    totals = dict.fromkeys(range(x.ndim), 0)
    for steps, one in np.broadcast(as_shape(shift), as_shape(axis)):
        totals[axis_of(int(one), x.ndim)] += int(steps)
    return functions.roll(x, list(totals.values()), list(totals))


@like_numpy
def tile(A: ArrayLike, reps: Any) -> ndarray:
    """The whole array, repeated along each axis."""
    return functions.tile(as_array(A), as_shape(reps))


@like_numpy
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> ndarray:
    """Each element, repeated."""
    x, along = _along(a, axis)
    if type(repeats) is int or (counts := as_array(repeats)).size == 1:
        return functions.repeat(x, repeats if type(repeats) is int else counts.item(), along)
    return functions.repeat_each(x, counts, along)


@like_numpy
def pad(
    array: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> ndarray:
    """The array, surrounded by a value or by its own elements."""
    x, modes = as_array(array), ["edge", "reflect", "symmetric", "wrap"]
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if mode in modes:
        return functions.pad_mode(x, widths, modes.index(mode))
    if mode != "constant" or as_array(constant_values).ndim > 0:
        raise TypeError("only NumPy pads in this way")
    return functions.pad_value(x, widths, as_array(constant_values, x.dtype))


def _as_matrices(m: ArrayLike) -> ndarray:
    x = as_array(m)
    return functions.full(x.shape * 2, x) if x.ndim == 1 else x


@like_numpy
def tril(m: ArrayLike, k: int = 0) -> ndarray:
    """With zeros above the diagonal `k`."""
    return functions.tril(_as_matrices(m), k)


@like_numpy
def triu(m: ArrayLike, k: int = 0) -> ndarray:
    """With zeros below the diagonal `k`."""
    return functions.triu(_as_matrices(m), k)


@like_numpy
def diag(v: ArrayLike, k: int = 0) -> ndarray:
    """The matrix with this diagonal. Of a matrix, its `diagonal`."""
    x = as_array(v)
    return diagonal(x, k) if x.ndim == 2 else functions.diag(x, k)


@like_numpy
def put(a: ArrayLike, ind: ArrayLike, v: ArrayLike) -> None:
    """`a.flat[ind] = v`."""
    a.flat[_indices(ind)] = v


def _indices(given: ArrayLike) -> ndarray:
    x = as_array(given)
    return converted(x, INT64) if x.size == 0 or x.dtype.kind == "b" else x


@like_numpy
def take(a: ArrayLike, indices: ArrayLike, axis: int | None = None) -> ndarray:
    """The slices at these positions along an axis."""
    x, along = _along(a, axis)
    return functions.take(x, _indices(indices), along)


@like_numpy
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None = -1) -> ndarray:
    """For each line along an axis, the elements at its own positions."""
    x, along = _along(arr, axis)
    return functions.take_along_axis(x, _indices(indices), along)


def dynamic_slice(x: ArrayLike, start: ArrayLike, size: int, axis: int = 0) -> ndarray:
    """`size` elements along an axis, from a start that may be traced."""
    return functions.dynamic_slice(as_array(x), as_array(start), size, axis)


def dynamic_update_slice(
    x: ArrayLike, patch: ArrayLike, start: ArrayLike, axis: int = 0
) -> ndarray:
    """A new array with `patch` in place of such a slice."""
    return functions.dynamic_update_slice(as_array(x), as_array(patch), as_array(start), axis)


@like_numpy
def nonzero(a: ArrayLike) -> tuple[ndarray, ...]:
    """For each axis, the coordinates of the elements that are not zero."""
    x = as_array(a)
    if x.ndim == 0:
        raise ValueError("nonzero needs an array with an axis")
    return (functions.true_positions(x),) if x.ndim == 1 else tuple(functions.nonzero(x))


def flatnonzero(a: ArrayLike) -> ndarray:
    """The positions in the flattened array of the elements that are not zero."""
    return nonzero(_flat(a))[0]


def argwhere(a: ArrayLike) -> ndarray:
    """A row of coordinates for each element that is not zero."""
    return stack(nonzero(a), 1)


@like_numpy
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ndarray:
    """The elements of each line, in order. Every sort is stable."""
    return functions.sort(*_along(a, axis), bool(descending))


@like_numpy
def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ndarray:
    """The positions that sort each line. Every sort is stable."""
    return functions.argsort(*_along(a, axis), bool(descending))


def top_k(x: ArrayLike, k: int, /, *, axis: int = -1) -> tuple[ndarray, ndarray]:
    """The `k` largest of each line, and their positions."""
    values, indices = functions.top_k(as_array(x), k, axis, True)
    return values, indices


@like_numpy
def searchsorted(
    a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike = None
) -> ndarray:
    """Where each value would keep the ascending array in order."""
    ordered = as_array(a) if sorter is None else take(a, sorter)
    return functions.searchsorted(
        *promoted([ordered, as_array(v)]), bool(("left", "right").index(side))
    )


class UniqueAllResult(NamedTuple):
    """What `unique_all` finds."""

    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` finds."""

    values: ndarray
    counts: ndarray


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` finds."""

    values: ndarray
    inverse_indices: ndarray


@like_numpy
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """The distinct elements in order, and on request where and how often they occur."""
    x = as_array(ar)
    values, indices, inverse, counts = functions.unique_all(x)
    asked = zip(
        (indices, inverse.reshape(x.shape), counts),
        (return_index, return_inverse, return_counts),
        strict=True,
    )
    more = [part for part, is_asked in asked if is_asked]
    return (values, *more) if more else values


@like_numpy
def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The distinct elements, and where and how often they occur. Each NaN is distinct."""
    array = as_array(x)
    if array.dtype.kind == "f" and (array != array).any():
        raise TypeError("only NumPy tells NaNs apart")
    return UniqueAllResult(*unique(array, True, True, True))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    found = unique_all(x)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct elements, and the position of each element among them."""
    found = unique_all(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: ArrayLike, /) -> ndarray:
    """The distinct elements."""
    return unique_all(x).values
