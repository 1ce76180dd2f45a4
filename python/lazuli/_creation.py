"""Ways to make an array."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._fallback import like_numpy
from lazuli._types import (
    FLOAT64,
    INT64,
    VALUE,
    WRITABLE,
    ArrayLike,
    DTypeLike,
    as_array,
    as_dtype,
    as_shape,
    bfloat16,
    converted,
    from_numpy,
)

__all__ = [
    "arange",
    "array",
    "asanyarray",
    "asarray",
    "ascontiguousarray",
    "asfortranarray",
    "astype",
    "copy",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "identity",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "require",
    "zeros",
    "zeros_like",
]


def placed(x: ndarray, device: str | None = None) -> ndarray:
    """For a new array, which nothing else refers to."""
    if device is not None and _core.device_name(device) != x.device:
        x = functions.to_device(x, device)
    x._access = WRITABLE
    return x


def _or_default(dtype: DTypeLike, default: Any) -> Any:
    return default if dtype is None else as_dtype(dtype)


def _ordered(x: ndarray, order: str | None) -> ndarray:
    """An array in column-major order is the transposed view of another."""
    if order not in (None, "C", "F", "K", "A"):
        raise ValueError(f"there is no order {order!r}")
    if order == "F" and not x.flags.f_contiguous:
        return _core.snapshot(x.T).T
    return _core.snapshot(x) if order == "C" and x.ndim > 1 and not x.flags.c_contiguous else x


@like_numpy
def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> ndarray:
    """`obj` itself if it is such an array. Anything else is copied, NumPy's arrays too."""
    x = as_array(obj, _or_default(dtype, None))
    is_same = x is obj and (device is None or _core.device_name(device) == x.device)
    if copy is False and not is_same:
        raise ValueError("this needs a copy; lazuli shares no memory that others may change")
    if is_same:
        is_scalar = x._access == VALUE and copy is None and x.ndim == 0
        return _ordered(_core.snapshot(x) if copy or is_scalar else x, order)
    return _ordered(placed(x, device), order)


def array(
    object: ArrayLike,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    **options: Any,
) -> ndarray:
    """A new array with these elements."""
    x = asarray(object, dtype, copy=copy, **options)
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


def asanyarray(a: ArrayLike, dtype: DTypeLike = None, **options: Any) -> ndarray:
    """The same as `asarray`."""
    return asarray(a, dtype, **options)


def ascontiguousarray(a: ArrayLike, dtype: DTypeLike = None) -> ndarray:
    """`a` if it is in row-major order, and else a copy."""
    x = array(a, dtype, copy=None, ndmin=1)
    return x if x.flags.c_contiguous else x.copy()


def asfortranarray(a: ArrayLike, dtype: DTypeLike = None) -> ndarray:
    """`a` if it is in column-major order, and else a copy."""
    return array(a, dtype, copy=None, ndmin=1, order="F")


@like_numpy
def require(a: ArrayLike, dtype: DTypeLike = None, requirements: Any = None) -> ndarray:
    """`a` if it has this type and these flags, such as "C" and "W", and else a copy."""
    flags = {flag[0].upper() for flag in requirements or ()}
    if {"C", "F"} <= flags or not flags <= set("CFAWOE"):
        raise ValueError(f"an array cannot have the flags {requirements}")
    order = "F" if "F" in flags else "C" if "C" in flags else None
    x = asarray(a, dtype, order)
    lacks = {"W": not x.flags.writeable, "O": not x.flags.owndata, "C": not x.flags.c_contiguous}
    return copy(x, order or "K") if any(map(lacks.get, flags)) else x


@like_numpy
def copy(a: ArrayLike, order: str = "K") -> ndarray:
    """The elements as they are now. Nothing is copied until one of the two is written to."""
    return asarray(a, None, order, copy=True)


@like_numpy
def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> ndarray:
    """The elements in another type."""
    return asarray(as_array(x), as_dtype(dtype), device=device, copy=copy or None)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> ndarray:
    """A copy of another library's array on the CPU."""
    if type(x) is ndarray:
        return asarray(x, device=device, copy=copy)
    if copy is False:
        raise BufferError("this needs a copy; lazuli shares no memory that others may change")
    is_brain = str(getattr(x, "dtype", "")).endswith("bfloat16")
    return placed(_core.copy_in(x, bfloat16) if is_brain else from_numpy(np.from_dlpack(x)), device)


@like_numpy
def full(
    shape: Any,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    *,
    device: str | None = None,
) -> ndarray:
    """`fill_value`, broadcast to `shape`."""
    return _ordered(
        placed(
            functions.full(as_shape(shape), as_array(fill_value, _or_default(dtype, None))), device
        ),
        order,
    )


@like_numpy
def zeros(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: str | None = None
) -> ndarray:
    """All zeros. They take no memory until something needs them there."""
    return _ordered(
        placed(functions.zeros(as_shape(shape), _or_default(dtype, FLOAT64)), device), order
    )


@like_numpy
def empty(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: str | None = None
) -> ndarray:
    """The same as `zeros`."""
    return zeros(shape, dtype, order, device=device)


@like_numpy
def ones(
    shape: Any, dtype: DTypeLike = None, order: str = "C", *, device: str | None = None
) -> ndarray:
    """All ones."""
    return _ordered(
        placed(functions.ones(as_shape(shape), _or_default(dtype, FLOAT64)), device), order
    )


def _like(a: ArrayLike, dtype: DTypeLike, shape: Any, device: str | None) -> dict[str, Any]:
    x = as_array(a)
    return {
        "shape": x.shape if shape is None else shape,
        "dtype": _or_default(dtype, x.dtype),
        "device": device or x.device,
    }


@like_numpy
def full_like(
    a: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    shape: Any = None,
    device: str | None = None,
) -> ndarray:
    """`fill_value`, with the shape, the type and the device of `a`."""
    return full(fill_value=fill_value, **_like(a, dtype, shape, device))


@like_numpy
def zeros_like(
    a: ArrayLike, /, dtype: DTypeLike = None, *, shape: Any = None, device: str | None = None
) -> ndarray:
    """`zeros`, with the shape, the type and the device of `a`."""
    return zeros(**_like(a, dtype, shape, device))


@like_numpy
def ones_like(
    a: ArrayLike, /, dtype: DTypeLike = None, *, shape: Any = None, device: str | None = None
) -> ndarray:
    """`ones`, with the shape, the type and the device of `a`."""
    return ones(**_like(a, dtype, shape, device))


@like_numpy
def empty_like(
    a: ArrayLike, /, dtype: DTypeLike = None, *, shape: Any = None, device: str | None = None
) -> ndarray:
    """`empty`, with the shape, the type and the device of `a`."""
    return empty(**_like(a, dtype, shape, device))


@like_numpy
def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None, *, device: str | None = None
) -> ndarray:
    """A matrix with ones on the diagonal `k`."""
    return placed(functions.eye(N, N if M is None else M, k, _or_default(dtype, FLOAT64)), device)


@like_numpy
def identity(n: int, dtype: DTypeLike = None) -> ndarray:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def _number(x: Any) -> Any:
    return x.item() if isinstance(x, ndarray | np.generic) else x


@like_numpy
def arange(
    start: Any = 0,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike = None,
    *,
    device: str | None = None,
) -> ndarray:
    """The numbers from `start` up to but not including `stop`."""
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = map(_number, (start, stop, 1 if step is None else step))
    are_whole = all(isinstance(x, int) for x in (start, stop, step))
    kind = _or_default(dtype, INT64 if are_whole else FLOAT64)
    count = max(-((start - stop) // step) if are_whole else math.ceil((stop - start) / step), 0)
    if kind.kind in "iu" and are_whole and all(abs(x) < 2**62 for x in (start, stop, step)):
        return placed(converted(functions.positions(count) * step + start, kind), device)
    if kind.kind != "f" or kind.itemsize < 4:
        raise TypeError("NumPy has rules of its own for this type")
    first = kind.type(start)
    spacing = kind.type(start + step) - first if count > 1 else first * 0
    return placed(converted(functions.positions(count), kind) * spacing + first, device)


@like_numpy
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike = None,
    device: str | None = None,
) -> ndarray:
    """`num` evenly spaced numbers."""
    if not all(type(x) in (int, float, complex, np.float64) for x in (start, stop)):
        raise TypeError("only NumPy takes arrays as the ends")
    if operator.index(num) < 0:
        raise ValueError(f"the number of samples, {num}, is negative")
    positions, steps = functions.positions(num), max(num - bool(endpoint), 1)
    span = stop * 1.0 - start * 1.0
    line = (positions * (span / steps) if span / steps else positions / steps * span) + start * 1.0
    if endpoint and num > 1:
        line = _core.where(positions == num - 1, stop * 1.0, line)
    kind = _or_default(dtype, line.dtype)
    return placed(converted(line // 1 if kind.kind in "iu" else line, kind), device)


@like_numpy
def meshgrid(*arrays: ArrayLike, indexing: str = "xy", sparse: bool = False) -> tuple[ndarray, ...]:
    """Each array, repeated over the grid that all of them span."""
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    lines = [as_array(x) for x in arrays]
    axes = list(range(len(lines)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [lines[axis].size for axis in axes]
    grids = [
        functions.reshape(line, [line.size if i == axis else 1 for i in range(len(axes))])
        for line, axis in zip(lines, axes, strict=True)
    ]
    return tuple(grids if sparse else (functions.full(shape, grid) for grid in grids))
