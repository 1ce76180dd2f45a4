"""Functions that give another view of an array, through which writes show."""

from __future__ import annotations

import functools
import itertools
from typing import Any, cast

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._fallback import Function, call_numpy, like_numpy
from lazuli._links import picked_by, stand_in
from lazuli._types import READ_ONLY, ArrayLike, AxisLike, as_array, as_shape, axes_of, axis_of

__all__ = [
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "broadcast_arrays",
    "broadcast_to",
    "diagonal",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "hsplit",
    "matrix_transpose",
    "may_share_memory",
    "moveaxis",
    "ndim",
    "permute_dims",
    "ravel",
    "reshape",
    "rot90",
    "shape",
    "shares_memory",
    "size",
    "split",
    "squeeze",
    "swapaxes",
    "transpose",
    "unstack",
    "vsplit",
]


def shape(a: ArrayLike) -> tuple[int, ...]:
    """The size along each axis."""
    return a.shape if type(a) is ndarray else np.shape(a)


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of elements, or the size along an axis."""
    return int(np.prod(shape(a))) if axis is None else shape(a)[axis]


def shares_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether both show some element of one array."""
    if type(a) is ndarray and type(b) is ndarray:
        return a._cell == b._cell != 0 and np.shares_memory(stand_in(a), stand_in(b))
    return bool(np.shares_memory(np.asarray(a), np.asarray(b)))


def may_share_memory(a: ArrayLike, b: ArrayLike, /) -> bool:
    """Whether both may be views of one array. A read-only NumPy array may be a loan of ours."""
    if type(a) is ndarray and type(b) is ndarray:
        return a._cell == b._cell != 0
    if ndarray in (type(a), type(b)):
        return any(isinstance(x, np.ndarray) and not x.flags.writeable for x in (a, b))
    return bool(np.may_share_memory(a, b))


def _view(function: Function) -> Function:
    """`like_numpy`, but of a NumPy array it gives NumPy's view, through which writes reach that."""
    own = like_numpy(function)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], np.ndarray):
            return call_numpy(getattr(np, function.__name__), args, kwargs)
        return own(*args, **kwargs)

    return cast(Function, wrapper)


def _is_by_columns(x: ndarray, order: str) -> bool:
    if order not in ("F", "A"):
        raise ValueError(f"there is no order {order!r} here")
    return bool(order == "F" or (x.flags.f_contiguous and not x.flags.c_contiguous))


def _has_view(x: ndarray, sizes: list[int]) -> bool:
    try:
        stand_in(x).reshape(sizes, copy=False)
    except ValueError:
        return False
    return True


@_view
def reshape(a: ArrayLike, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> ndarray:
    """The same elements in another shape: a view if strides allow it, and else a copy."""
    x, sizes = as_array(a), as_shape(shape)
    if order != "C" and _is_by_columns(x, order):
        return reshape(x.T, sizes[::-1], copy=copy).T
    view = _core.reshaped(_core.snapshot(x) if copy else x, sizes)
    if x._is_linked and not copy:  # Its cell does not lie as NumPy's elements would.
        if not _has_view(x, sizes):
            view = None
        elif view is None:
            view = call_numpy(np.reshape, (x, sizes), {})
    if view is None and copy is False:
        raise ValueError("that shape needs a copy")
    return functions.reshape(x, sizes) if view is None else view


@_view
def ravel(a: ArrayLike, order: str = "C") -> ndarray:
    """The elements in one axis: a view if they are contiguous, and else a copy."""
    x = as_array(a)
    if order == "K":
        if (0, True) in zip(x.strides, (size > 1 for size in x.shape), strict=True):
            raise TypeError("NumPy has rules of its own for the place of a broadcast axis")
        x = _core.transposed(x, sorted(range(x.ndim), key=lambda i: -abs(x.strides[i])))
    elif order != "C":
        x = x.T if _is_by_columns(x, order) else x
    return reshape(x, x.size, copy=None if x.flags.c_contiguous else True)


@_view
def transpose(a: ArrayLike, axes: Any = None) -> ndarray:
    """With the axes in this order; by default reversed."""
    x = as_array(a)
    return _core.transposed(x, list(range(x.ndim))[::-1] if axes is None else axes_of(axes, x.ndim))


permute_dims = transpose


@_view
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """With two axes exchanged."""
    x = as_array(a)
    order, i, j = list(range(x.ndim)), axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    order[i], order[j] = j, i
    return _core.transposed(x, order)


def matrix_transpose(x: ArrayLike, /) -> ndarray:
    """With the last two axes exchanged."""
    return swapaxes(x, -1, -2)


@_view
def moveaxis(a: ArrayLike, source: Any, destination: Any) -> ndarray:
    """With some axes in new positions."""
    x = as_array(a)
    moved = axes_of(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(axes_of(destination, x.ndim), moved, strict=True)):
        order.insert(place, axis)
    return _core.transposed(x, order)


@_view
def expand_dims(a: ArrayLike, axis: Any = 0) -> ndarray:
    """With new axes of size 1, at these positions of the result."""
    x = as_array(a)
    rank = x.ndim + len(as_shape(axis))
    new = axes_of(axis, rank)
    return x[(*(None if i in new else slice(None) for i in range(rank)), ...)]


@_view
def squeeze(a: ArrayLike, axis: AxisLike = None) -> ndarray:
    """Without these axes of size 1; by default without all."""
    x = as_array(a)
    gone = [i for i, n in enumerate(x.shape) if n == 1] if axis is None else axes_of(axis, x.ndim)
    if any(x.shape[i] != 1 for i in gone):
        raise ValueError(f"the axes {axis} of the shape {x.shape} must have the size 1")
    return x[(*(0 if i in gone else slice(None) for i in range(x.ndim)), ...)]


@_view
def flip(m: ArrayLike, axis: AxisLike = None) -> ndarray:
    """With these axes reversed; by default all."""
    x = as_array(m)
    if axis is None:
        return x[(slice(None, None, -1),) * x.ndim]
    axes = axes_of(axis, x.ndim)
    return x[tuple([slice(None, None, -1 if i in axes else 1) for i in range(x.ndim)])]


def fliplr(m: ArrayLike) -> ndarray:
    """With the columns reversed."""
    return flip(m, 1)


def flipud(m: ArrayLike) -> ndarray:
    """With the rows reversed."""
    return flip(m, 0)


@_view
def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> ndarray:
    """Turned `k` times by a right angle, from the first of these axes towards the second."""
    x = as_array(m)
    first, second = axes_of(axes, x.ndim)
    turned = flip(x, ((), (second,), (first, second), (first,))[k % 4])
    return swapaxes(turned, first, second) if k % 2 else turned


def _with_axes(arrays: tuple[ArrayLike, ...], rank: int) -> Any:
    views = [x[(None,) * (rank - x.ndim)] if x.ndim < rank else x for x in map(as_array, arrays)]
    return views[0] if len(views) == 1 else tuple(views)


@_view
def atleast_1d(*arrays: ArrayLike) -> Any:
    """Each with at least one axis."""
    return _with_axes(arrays, 1)


@_view
def atleast_2d(*arrays: ArrayLike) -> Any:
    """Each with at least two axes."""
    return _with_axes(arrays, 2)


@_view
def broadcast_to(array: ArrayLike, /, shape: Any) -> ndarray:
    """A read-only view that repeats the array."""
    return _core.broadcast_view(as_array(array), as_shape(shape))


@like_numpy
def broadcast_arrays(*arrays: ArrayLike) -> tuple[ndarray, ...]:
    """Each array, in the shape that all of them give."""
    given = [as_array(x) for x in arrays]
    common = np.broadcast_shapes(*(x.shape for x in given))
    return tuple(x if x.shape == common else broadcast_to(x, common) for x in given)


@_view
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A diagonal of these two axes, as the last axis of a read-only view."""
    matrices = moveaxis(as_array(a), (axis1, axis2), (-2, -1))
    line = picked_by(
        lambda x: functions.diagonal(x, offset), matrices, lambda x: x.diagonal(offset, -2, -1)
    )
    line._access = READ_ONLY
    return line


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[ndarray, ...]:
    """The slices along an axis."""
    return tuple(moveaxis(x, axis, 0))


@_view
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """The parts between these positions, or this many of nearly one size."""
    x = as_array(ary)
    before = (slice(None),) * axis_of(axis, x.ndim)
    if ndim(indices_or_sections) > 0:
        ends = [0, *as_shape(indices_or_sections), x.shape[axis]]
    elif indices_or_sections > 0:
        each, more = divmod(x.shape[axis], int(indices_or_sections))
        ends = [i * each + min(i, more) for i in range(int(indices_or_sections) + 1)]
    else:
        raise ValueError("the number of parts must be positive")
    return [x[(*before, slice(*pair))] for pair in itertools.pairwise(ends)]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[ndarray]:
    """The same as `array_split`, but a number of parts must divide the axis."""
    if ndim(indices_or_sections) == 0 and shape(ary)[axis] % indices_or_sections:
        raise ValueError(f"{indices_or_sections} parts do not divide {shape(ary)[axis]} elements")
    return array_split(ary, indices_or_sections, axis)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[ndarray]:
    """`split` of the columns."""
    return split(ary, indices_or_sections, min(ndim(ary) - 1, 1))


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[ndarray]:
    """`split` of the rows."""
    return split(ary, indices_or_sections, 0)
