"""Element types, which are NumPy's own, and the conversion of other objects to arrays."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray

ArrayLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
AxisLike: TypeAlias = int | tuple[int, ...] | None

WRITABLE, READ_ONLY, VALUE = range(3)


class _BFloat16:
    """The type of brain floats, which NumPy lacks."""

    name, kind, itemsize = "bfloat16", "f", 2

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name


bfloat16: Any = _BFloat16()
_NAMES = "f4 f8 f2 u1 i4 i1 i8 ? i2 u2 u4 u8 bfloat16 c8 c16"  # In the order of their ids.
ALL = [bfloat16 if name == "bfloat16" else np.dtype(name) for name in _NAMES.split()]
_KNOWN = {dtype: dtype for dtype in ALL} | {"bfloat16": bfloat16}
BOOL, INT64, FLOAT32, FLOAT64 = (np.dtype(name) for name in ("?", "i8", "f4", "f8"))


def is_supported(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" and dtype.newbyteorder("=") in _KNOWN


def as_dtype(given: DTypeLike) -> Any:
    """The one object that stands for this type."""
    if isinstance(given, str | _BFloat16) and given in _KNOWN:
        return _KNOWN[given]
    dtype = np.dtype(given)
    if (
        dtype.kind not in "biufc"
        or (known := _KNOWN.get(dtype) or _KNOWN.get(dtype.newbyteorder("="))) is None
    ):
        raise TypeError(f"lazuli has no arrays of {dtype}")
    return known


def from_numpy(source: np.ndarray[Any, Any]) -> ndarray:
    dtype = as_dtype(source.dtype)
    return _core.copy_in(np.asarray(source, dtype, order="C"), dtype)


def _holds_arrays(items: Any) -> bool:
    kinds = set(map(type, items))
    is_nested = not kinds.isdisjoint((list, tuple))
    return ndarray in kinds or (
        is_nested and any(_holds_arrays(x) for x in items if type(x) in (list, tuple))
    )


def as_array(x: ArrayLike, dtype: Any = None) -> ndarray:
    """`x` itself if it is an array of that type, and else a copy."""
    if type(x) is ndarray:
        # Asking for the type also picks the elements of an `x[mask]`, or says why it cannot.
        return x if x.dtype is dtype or dtype is None else converted(x, dtype)
    if isinstance(x, np.ndarray) and type(x) is not np.ndarray and np.ma.isMaskedArray(x):
        raise TypeError("lazuli has no masked arrays; use filled()")
    if type(x) in (list, tuple) and (joined := _core.joined_numbers(x)) is not None:
        return as_array(joined, dtype)
    if type(x) in (list, tuple) and _holds_arrays(x):
        stacked = functions.stack(promoted([as_array(part, dtype) for part in x]), 0)
        return stacked if dtype is None else converted(stacked, dtype)
    if dtype is bfloat16:
        return converted(as_array(x, FLOAT64), dtype)
    return from_numpy(np.asarray(x, dtype))


def converted(x: ndarray, dtype: Any) -> ndarray:
    if x.dtype is dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        raise TypeError(f"complex numbers do not convert to {dtype}; take real or abs first")
    return functions.astype(x, dtype)


def common_dtype(arrays: list[ndarray]) -> Any:
    dtype = arrays[0].dtype
    for x in arrays:
        dtype = _core.promote(dtype, x.dtype)
    return dtype


def promoted(arrays: list[ndarray]) -> list[ndarray]:
    if not arrays:
        raise ValueError("at least one array is needed")
    dtype = common_dtype(arrays)
    return [converted(x, dtype) for x in arrays]


def inexact(x: ArrayLike) -> ndarray:
    """With integers and bools as float64."""
    array = as_array(x)
    return array if array.dtype.kind in "fc" else converted(array, FLOAT64)


def as_shape(shape: Any) -> list[int]:
    if isinstance(shape, tuple | list | range) or getattr(shape, "ndim", 0) > 0:
        return [operator.index(size) for size in shape]
    return [operator.index(shape)]


def as_axes(axis: AxisLike) -> list[int] | None:
    return None if axis is None else as_shape(axis)


def axis_of(axis: int, ndim: int) -> int:
    """Counted from the first."""
    if not -ndim <= operator.index(axis) < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return int(axis) % ndim


def axes_of(axis: Any, ndim: int) -> list[int]:
    axes = [axis_of(one, ndim) for one in as_shape(axis)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"an axis is given twice in {axis}")
    return axes


def _dtype_in(x: Any) -> Any:
    return x.dtype if type(x) is ndarray else x


class FloatInfo(NamedTuple):
    """The limits of a floating-point type."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: Any


def finfo(type: Any, /) -> Any:
    """The limits of a floating-point type, or of an array's."""
    if _dtype_in(type) is bfloat16:
        largest = (2 - 2**-7) * 2.0**127
        return FloatInfo(16, 2**-7, largest, -largest, 2.0**-126, bfloat16)
    return np.finfo(_dtype_in(type))


def iinfo(type: Any, /) -> Any:
    """The limits of an integer type, or of an array's."""
    return np.iinfo(_dtype_in(type))


def result_type(*arrays_and_dtypes: Any) -> Any:
    """The type that an op on these arrays, types and numbers computes in."""
    parts = [_dtype_in(x) for x in arrays_and_dtypes]
    if not any(part is bfloat16 for part in parts):
        return np.result_type(*parts)
    others = np.result_type(
        np.int8, *(part for part in parts if part is not bfloat16 and type(part) is not float)
    )
    return _core.promote(bfloat16, as_dtype(others))


def can_cast(from_: Any, to: DTypeLike, /, casting: Any = "safe") -> bool:
    """Whether the first type converts to the second by that rule."""
    if from_ is bfloat16 or _dtype_in(from_) is bfloat16 or to is bfloat16:
        return result_type(from_, to) is as_dtype(to)
    return bool(np.can_cast(_dtype_in(from_), to, casting))


def isdtype(dtype: DTypeLike, kind: Any) -> bool:
    """Whether the type is that one, of that kind, or any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if dtype is bfloat16 or kind is bfloat16:
        return dtype is kind or kind in ("real floating", "numeric")
    return bool(np.isdtype(dtype, kind))


_core.set_conversions(as_array, ALL)
