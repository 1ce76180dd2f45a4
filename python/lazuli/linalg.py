"""Linear algebra on the last two axes, as in `numpy.linalg`. Other names there run in NumPy."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from lazuli import _products, _views
from lazuli._core import functions, ndarray
from lazuli._fallback import borrowed, like_numpy
from lazuli._products import cross, matmul, outer, tensordot, vecdot
from lazuli._types import (
    ArrayLike,
    AxisLike,
    DTypeLike,
    as_array,
    as_axes,
    as_shape,
    inexact,
    promoted,
)
from lazuli._views import matrix_transpose

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "expm",
    "inv",
    "lstsq",
    "lu",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]

_MATRIX_NORMS = ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf]


def __getattr__(name: str) -> Any:
    return borrowed(np.linalg, name)


class EigResult(NamedTuple):
    """The eigenvectors are the columns."""

    eigenvalues: ndarray
    eigenvectors: ndarray


class QRResult(NamedTuple):
    """The matrix is `Q @ R`."""

    Q: ndarray
    R: ndarray


class SVDResult(NamedTuple):
    """The matrix is `(U * S) @ Vh`."""

    U: ndarray
    S: ndarray
    Vh: ndarray


class SlogdetResult(NamedTuple):
    """The determinant is `sign * exp(logabsdet)`."""

    sign: ndarray
    logabsdet: ndarray


def _system(a: ArrayLike, b: ArrayLike) -> list[ndarray]:
    return promoted([inexact(a), inexact(b)])


def _lower(a: ArrayLike, triangle: str) -> ndarray:
    return inexact(a) if triangle.upper() == "L" else inexact(a).mT.conj()


def _real_if_all_are(a: ArrayLike, found: list[ndarray]) -> list[ndarray]:
    """Inside a trace the values are not known, so they stay complex."""
    if as_array(a).dtype.kind == "c" or found[0]._is_symbolic or found[0].imag.any():
        return found
    return [x.real.copy() for x in found]


def _tolerance(*given: ArrayLike) -> ndarray | None:
    return next((inexact(x) for x in given if x is not None), None)


@like_numpy
def inv(a: ArrayLike) -> ndarray:
    """The inverse. It raises `LinAlgError` if there is none."""
    return functions.inv(inexact(a))


@like_numpy
def det(a: ArrayLike) -> ndarray:
    """The determinant."""
    return functions.det(inexact(a))


@like_numpy
def svdvals(a: ArrayLike) -> ndarray:
    """The singular values, descending."""
    return functions.svdvals(inexact(a))


@like_numpy
def expm(a: ArrayLike) -> ndarray:
    """The matrix exponential."""
    return functions.expm(inexact(a))


@like_numpy
def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant, in a form that does not overflow."""
    return SlogdetResult(*functions.slogdet(inexact(a)))


@like_numpy
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> ndarray:
    """The triangle `l` for which `l @ l.mT.conj()` is `a`, or its adjoint."""
    return functions.cholesky(inexact(a), bool(upper))


@like_numpy
def lu(a: ArrayLike) -> tuple[ndarray, ...]:
    """`p`, `l` and `u`, whose product is `a`."""
    return tuple(functions.lu(inexact(a)))


@like_numpy
def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The `x` for which `a @ x` is `b`."""
    return functions.solve(*_system(a, b))


@like_numpy
def solve_triangular(
    a: ArrayLike, b: ArrayLike, *, lower: bool = False, unit_diagonal: bool = False
) -> ndarray:
    """The same for one triangle of `a`."""
    return functions.solve_triangular(*_system(a, b), not lower, bool(unit_diagonal))


@like_numpy
def eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    """The eigenvalues of a Hermitian matrix, ascending, and its eigenvectors."""
    return EigResult(*functions.eigh(_lower(a, UPLO)))


@like_numpy
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> ndarray:
    """The eigenvalues of a Hermitian matrix, ascending."""
    return functions.eigvalsh(_lower(a, UPLO))


@like_numpy
def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues and the eigenvectors of any square matrix."""
    return EigResult(*_real_if_all_are(a, functions.eig(inexact(a))))


@like_numpy
def eigvals(a: ArrayLike) -> ndarray:
    """The eigenvalues of any square matrix."""
    return _real_if_all_are(a, [functions.eigvals(inexact(a))])[0]


@like_numpy
def matrix_power(a: ArrayLike, n: int) -> ndarray:
    """The product of `n` factors `a`."""
    power = functions.matrix_power(inexact(a) if n < 0 else as_array(a), n)
    return as_array(a) if n == 1 else power


@like_numpy
def matrix_rank(a: ArrayLike, /, *, rtol: ArrayLike = None) -> ndarray:
    """How many singular values exceed `rtol` times the largest."""
    return functions.matrix_rank(_views.atleast_2d(inexact(a)), _tolerance(rtol))


@like_numpy
def pinv(a: ArrayLike, rcond: ArrayLike = None, *, rtol: ArrayLike = None) -> ndarray:
    """The pseudo-inverse."""
    return functions.pinv(inexact(a), _tolerance(rtol, rcond))


@like_numpy
def diagonal(a: ArrayLike, /, *, offset: int = 0) -> ndarray:
    """A diagonal of each matrix."""
    return _views.diagonal(a, offset, -2, -1)


@like_numpy
def trace(a: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike = None) -> ndarray:
    """The sum of a diagonal of each matrix."""
    return _products.trace(a, offset, -2, -1, dtype)


@like_numpy
def vector_norm(
    a: ArrayLike, /, *, axis: AxisLike = None, keepdims: bool = False, ord: float = 2
) -> ndarray:
    """The norm of the vectors along these axes."""
    return functions.vector_norm(inexact(a), as_axes(axis), bool(keepdims), float(ord))


@like_numpy
def matrix_norm(a: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> ndarray:
    """The norm of each matrix."""
    return functions.matrix_norm(inexact(a), _MATRIX_NORMS.index(ord), bool(keepdims))


@like_numpy
def norm(x: ArrayLike, ord: Any = None, axis: AxisLike = None, keepdims: bool = False) -> ndarray:
    """`vector_norm` over one axis, and `matrix_norm` over two."""
    a = inexact(x)
    axes = list(range(a.ndim)) if axis is None else as_shape(axis)
    if ord is None or len(axes) == 1:
        return vector_norm(a, axis=tuple(axes), keepdims=keepdims, ord=2 if ord is None else ord)
    found = matrix_norm(_views.moveaxis(a, axes, (-2, -1)), keepdims=keepdims, ord=ord)
    return _views.moveaxis(found, (-2, -1), axes) if keepdims else found


@like_numpy
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """The factors `Q`, with orthonormal columns, and `R`, upper triangular."""
    if mode not in ("reduced", "complete", "r"):
        raise TypeError("only NumPy has this mode")
    factors = QRResult(*functions.qr(inexact(a), mode == "complete"))
    return factors.R if mode == "r" else factors


@like_numpy
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """The singular value decomposition."""
    return SVDResult(*functions.svd(inexact(a), bool(full_matrices))) if compute_uv else svdvals(a)


@like_numpy
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[ndarray, ...]:
    """The `x` that brings `a @ x` nearest to `b`, the residuals, rank and singular values."""
    left, right = _system(a, b)
    share = np.finfo(left.dtype).eps if rcond is not None and rcond < 0 else rcond
    x, residuals, rank, s = functions.lstsq(left, right, _tolerance(share))
    rows, columns = left.shape[-2:]
    has_residuals = rows > columns and (rank._is_symbolic or bool((rank == columns).all()))
    return x, residuals.reshape(-1)[: None if has_residuals else 0], rank, s
