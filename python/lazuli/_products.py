"""Sums of products."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._fallback import like_numpy, store
from lazuli._links import picked_by
from lazuli._types import ArrayLike, DTypeLike, as_array, as_shape, converted, promoted
from lazuli._views import diagonal, moveaxis

__all__ = [
    "cross",
    "dot",
    "einsum",
    "inner",
    "matmul",
    "outer",
    "tensordot",
    "trace",
    "vdot",
    "vecdot",
]


def _operands(*arrays: ArrayLike) -> list[ndarray]:
    return promoted([as_array(x) for x in arrays])


@like_numpy
def matmul(x1: ArrayLike, x2: ArrayLike, /) -> ndarray:
    """`x1 @ x2`."""
    return _core.matmul(x1, x2)


def dot(a: ArrayLike, b: ArrayLike, out: Any = None) -> Any:
    """Sums the products over the last axis of `a`, and the last but one of `b`."""
    if out is not None:
        return store(out, dot(a, b))
    x, y = (a, b) if type(a) is type(b) is ndarray else (as_array(a), as_array(b))
    rank = y.ndim
    if rank == 0 or x.ndim == 0:
        return x * y
    return x @ y if rank <= 2 else tensordot(x, y, (-1, -2))


@like_numpy
def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> ndarray:
    """Sums the products over these axes of each, or the last of `a` and the first of `b`."""
    pair = axes if isinstance(axes, tuple | list) else (range(-axes, 0), range(axes))
    return functions.tensordot(*_operands(a, b), *map(as_shape, pair))


@like_numpy
def inner(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """Sums the products over the last axis of each."""
    x, y = as_array(a), as_array(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@like_numpy
def outer(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The product of each element of `a` with each of `b`."""
    return as_array(a).reshape(-1, 1) * as_array(b).reshape(-1)


@like_numpy
def vdot(a: ArrayLike, b: ArrayLike, /) -> ndarray:
    """`vecdot` of the flattened arrays."""
    return vecdot(as_array(a).reshape(-1), as_array(b).reshape(-1))


@like_numpy
def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ndarray:
    """The sum of `conj(x1) * x2` along an axis."""
    a, b = (moveaxis(x, axis, -1) for x in _operands(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
    return converted((a.conj() * b).sum(-1), a.dtype)


def _einsum_view(subscripts: str, x: ndarray, is_transpose: bool) -> ndarray:
    if is_transpose:  # Each axis is known by its size.
        return x.transpose(np.einsum(subscripts, np.empty(range(x.ndim))).shape)
    return picked_by(
        lambda y: functions.einsum(subscripts, [y]), x, lambda y: np.einsum(subscripts, y)
    )


@like_numpy
def einsum(subscripts: str, /, *operands: ArrayLike, optimize: Any = None) -> ndarray:
    """Einstein's summation. It always contracts in the order of least work."""
    letters, arrow, kept = subscripts.replace(" ", "").replace(".", "").partition("->")
    sums_nothing = set(letters) == set(kept) if arrow else len(set(letters)) == len(letters)
    if len(operands) == 1 and sums_nothing and as_array(operands[0]).ndim > 0:
        if isinstance(operands[0], np.ndarray):
            raise TypeError("only NumPy gives a view of its own array")
        return _einsum_view(subscripts, as_array(operands[0]), len(set(letters)) == len(letters))
    return functions.einsum(subscripts, _operands(*operands))


@like_numpy
def cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> ndarray:
    """The cross product of vectors with three elements."""
    x, y = (moveaxis(x, axis, -1) for x in _operands(a, b))
    return moveaxis(functions.cross(x, y, -1), -1, axis)


@like_numpy
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike = None
) -> ndarray:
    """The sum of a diagonal."""
    return diagonal(as_array(a), offset, axis1, axis2).sum(-1, dtype)
