"""`numpy.random` itself, so a seed gives NumPy's numbers, and a generator that can be traced."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._fallback import borrowed, require_fresh_draws
from lazuli._types import FLOAT64, ArrayLike, DTypeLike, as_array, as_dtype, as_shape

_UINT64 = np.dtype(np.uint64)
_SPREAD = 0x9E3779B97F4A7C15  # Odd, and no small multiple of it is near 0.

# NumPy's own `shuffle` swaps the rows of a foreign array as if they were copies, which duplicates
# them. No protocol lets us take that call, but its warning comes before it writes.
warnings.filterwarnings("error", "you are shuffling a 'ndarray' object", UserWarning)


class KeyedGenerator:
    """Draws that depend only on the key and their order. They fuse, and run on any device.

    The key is an integer, or an array of one, which may be an argument of a compiled function or a
    loop's counter. The methods are those of NumPy's `Generator`, but give other numbers, and
    NaN for a negative scale.
    """

    def __init__(self, key: ArrayLike) -> None:
        given = as_array(key % 2**64 if isinstance(key, int) else key)
        if given.dtype.kind not in "iu" or given.ndim > 0:
            raise TypeError(f"a key is one integer, not {given.dtype} of the shape {given.shape}")
        self._key = as_array(given, _UINT64) * _SPREAD
        self._draws = 0
        self._trace = _core.replayed_trace()

    def _draw(self, name: str, size: Any, dtype: DTypeLike, *parameters: ArrayLike) -> ndarray:
        require_fresh_draws(self._trace)
        kind = as_dtype(dtype)
        if (kind.kind in "iu") != (name == "randint") or kind.kind in "bc":
            raise TypeError(f"these draws cannot be of {kind}")
        wide = np.dtype(np.int64) if name == "randint" and kind != _UINT64 else kind
        arrays = [as_array(x, wide) for x in parameters]
        shape = np.broadcast_shapes(*(x.shape for x in arrays)) if size is None else as_shape(size)
        self._draws += 1
        options = [kind] if name == "randint" else []
        return getattr(functions, name)(self._key + self._draws, shape, *arrays, *options)  # type: ignore[no-any-return]

    def random(self, size: Any = None, dtype: DTypeLike = FLOAT64) -> ndarray:
        """Uniform in [0, 1)."""
        return self._draw("uniform", size, dtype, 0, 1)

    def uniform(self, low: ArrayLike = 0, high: ArrayLike = 1, size: Any = None) -> ndarray:
        """Uniform in [low, high)."""
        return self._draw("uniform", size, FLOAT64, low, high)

    def standard_normal(self, size: Any = None, dtype: DTypeLike = FLOAT64) -> ndarray:
        """Normal, with mean 0 and standard deviation 1."""
        return self._draw("normal", size, dtype, 0, 1)

    def normal(self, loc: ArrayLike = 0, scale: ArrayLike = 1, size: Any = None) -> ndarray:
        """Normal, with mean `loc` and standard deviation `scale`."""
        return self._draw("normal", size, FLOAT64, loc, scale)

    def exponential(self, scale: ArrayLike = 1, size: Any = None) -> ndarray:
        """Exponential, with mean `scale`."""
        return self._draw("exponential", size, FLOAT64, scale)

    def gamma(self, shape: ArrayLike, scale: ArrayLike = 1, size: Any = None) -> ndarray:
        """Gamma, with mean `shape * scale`."""
        return self._draw("gamma", size, FLOAT64, shape, scale)

    def poisson(self, lam: ArrayLike = 1, size: Any = None) -> ndarray:
        """Counts with mean `lam`."""
        return self._draw("poisson", size, FLOAT64, lam)

    def integers(
        self, low: ArrayLike, high: ArrayLike = None, size: Any = None, dtype: DTypeLike = np.int64
    ) -> ndarray:
        """Integers in [low, high), or in [0, low)."""
        return self._draw("randint", size, dtype, *((0, low) if high is None else (low, high)))

    def permutation(self, x: ArrayLike) -> ndarray:
        """The rows of an array, or the integers below a number, in a random order."""
        given = as_array(x)
        return given[self.permutation(len(given))] if given.ndim else self.random(x).argsort()


def __getattr__(name: str) -> Any:
    return borrowed(np.random, name)
