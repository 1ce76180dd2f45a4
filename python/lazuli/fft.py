"""Discrete Fourier transforms, as in `numpy.fft`."""

from __future__ import annotations

from collections.abc import Sequence

from lazuli import _core
from lazuli._arranging import roll
from lazuli._core import functions, ndarray
from lazuli._creation import arange, astype
from lazuli._fallback import like_numpy
from lazuli._types import FLOAT64, ArrayLike, AxisLike, DTypeLike, as_array, as_shape, inexact

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def _along(name: str, a: ArrayLike, n: int | None, axis: int, norm: str | None) -> ndarray:
    norms = ("backward", "ortho", "forward")
    if norm is not None and norm not in norms:
        raise ValueError(f"norm must be one of {norms}, not {norm!r}")
    result: ndarray = getattr(functions, name)(inexact(a), n, axis, norms.index(norm or "backward"))
    return result


def _over(
    name: str, a: ArrayLike, s: Sequence[int] | None, axes: Sequence[int] | None, norm: str | None
) -> ndarray:
    """The last axis has the transform `name`, and the others a complex one."""
    x = inexact(a)
    chosen = list(range(-len(s), 0) if s is not None else range(x.ndim)) if axes is None else axes
    sizes = (
        [None] * len(chosen)
        if s is None
        else [x.shape[i] if n == -1 else n for n, i in zip(s, chosen, strict=True)]
    )
    steps = [(name.replace("r", ""), n, axis) for n, axis in zip(sizes, chosen, strict=True)]
    steps[-1:] = [(name, n, axis) for _, n, axis in steps[-1:]]
    for step, n, axis in steps if name == "irfft" else reversed(steps):
        x = _along(step, x, n, axis, norm)
    return x if steps else x.copy()


@like_numpy
def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> ndarray:
    """The transform along an axis."""
    return _along("fft", a, n, axis, norm)


@like_numpy
def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> ndarray:
    """The inverse of `fft`."""
    return _along("ifft", a, n, axis, norm)


@like_numpy
def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> ndarray:
    """The first `n // 2 + 1` terms of the transform of real numbers."""
    return _along("rfft", a, n, axis, norm)


@like_numpy
def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> ndarray:
    """The inverse of `rfft`."""
    return _along("irfft", a, n, axis, norm)


@like_numpy
def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> ndarray:
    """The real transform of a signal with Hermitian symmetry."""
    return _along("hfft", a, n, axis, norm)


@like_numpy
def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> ndarray:
    """The inverse of `hfft`."""
    return _along("ihfft", a, n, axis, norm)


@like_numpy
def fftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> ndarray:
    """`fft` along several axes."""
    return _over("fft", a, s, axes, norm)


@like_numpy
def fft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = "backward",
) -> ndarray:
    """`fft` along the last two axes."""
    return _over("fft", a, s, axes, norm)


@like_numpy
def ifftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> ndarray:
    """`ifft` along several axes."""
    return _over("ifft", a, s, axes, norm)


@like_numpy
def ifft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = "backward",
) -> ndarray:
    """`ifft` along the last two axes."""
    return _over("ifft", a, s, axes, norm)


@like_numpy
def rfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> ndarray:
    """`rfft` along several axes."""
    return _over("rfft", a, s, axes, norm)


@like_numpy
def rfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = "backward",
) -> ndarray:
    """`rfft` along the last two axes."""
    return _over("rfft", a, s, axes, norm)


@like_numpy
def irfftn(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> ndarray:
    """`irfft` along several axes."""
    return _over("irfft", a, s, axes, norm)


@like_numpy
def irfft2(
    a: ArrayLike,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = (-2, -1),
    norm: str | None = "backward",
) -> ndarray:
    """`irfft` along the last two axes."""
    return _over("irfft", a, s, axes, norm)


def fftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike = None, device: str | None = None
) -> ndarray:
    """The frequency of each term of an `fft`."""
    k = arange(n, device=device)
    return astype(_core.where(k < (n + 1) // 2, k, k - n) * (1.0 / (n * d)), dtype or FLOAT64)


def rfftfreq(
    n: int, d: float = 1.0, *, dtype: DTypeLike = None, device: str | None = None
) -> ndarray:
    """The frequency of each term of an `rfft`."""
    return astype(arange(n // 2 + 1, device=device) * (1.0 / (n * d)), dtype or FLOAT64)


def _shifted(a: ArrayLike, axes: AxisLike, direction: int) -> ndarray:
    x = as_array(a)
    chosen = tuple(range(x.ndim) if axes is None else as_shape(axes))
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)


def fftshift(x: ArrayLike, axes: AxisLike = None) -> ndarray:
    """With the zero frequency in the middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: ArrayLike, axes: AxisLike = None) -> ndarray:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
