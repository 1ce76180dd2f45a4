"""The class of elementwise functions."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from lazuli import _core, _reductions
from lazuli._core import ndarray
from lazuli._fallback import borrowed, call_numpy, store
from lazuli._types import ArrayLike, DTypeLike, as_array, as_dtype

_REDUCTIONS: dict[str, Any] = {
    "add": _reductions.sum,
    "multiply": _reductions.prod,
    "maximum": _reductions.max,
    "minimum": _reductions.min,
    "logical_and": _reductions.all,
    "logical_or": _reductions.any,
}
_SCANS: dict[str, Any] = {"add": _reductions.cumsum, "multiply": _reductions.cumprod}
_UPDATES = {"add": "add", "maximum": "max", "minimum": "min"}
_SIGNATURES = {
    1: inspect.signature(lambda x, /, out=None, *, where=True, dtype=None: None),
    2: inspect.signature(lambda x1, x2, /, out=None, *, where=True, dtype=None: None),
}


class ufunc(_core.Kernel):
    """An elementwise function, with NumPy's broadcasting, promotion, `out` and `where`."""

    nout = 1

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__name__ = name
        self.__doc__ = (
            f"`{name}` of each element. It takes `out`, `where` and `dtype`, as NumPy's ufuncs do."
        )
        self.__signature__ = _SIGNATURES[_core.kernels[name][0]]
        self.nin, self._kernel = _core.kernels[name]

    def _call(self, *args: ArrayLike, **options: Any) -> ndarray:
        try:
            return self._with_options(*args, **options)
        except TypeError:
            if not hasattr(np, self.__name__):
                raise
            result: ndarray = call_numpy(getattr(np, self.__name__), args, options)
            return result

    def _with_options(
        self, *args: ArrayLike, out: Any = None, where: ArrayLike = True, dtype: DTypeLike = None
    ) -> ndarray:
        if len(args) == self.nin + 1 and out is None:
            args, out = args[:-1], args[-1]
        if dtype is not None:
            if not all(np.can_cast(as_array(x).dtype, dtype, "same_kind") for x in args):
                raise TypeError(f"an operand of {self.__name__} does not convert to {dtype}")
            args = tuple(as_array(x, as_dtype(dtype)) for x in args)
        result = self._kernel(*args)
        if dtype is not None and result.dtype != dtype:
            raise TypeError(f"{self.__name__} does not give {dtype}")
        if out is None:
            return result if where is True else _core.where(where, result, result.dtype.type(0))
        if where is not True:
            result = _core.where(where, result, out[0] if isinstance(out, tuple) else out)
        stored: ndarray = store(out, result)
        return stored

    def _in_numpy(self, method: str, *args: Any, **options: Any) -> Any:
        return borrowed(getattr(np, self.__name__), method)(*args, **options)

    def reduce(self, array: ArrayLike, axis: Any = 0, **options: Any) -> Any:
        """Combines the elements along these axes."""
        if self.__name__ in _REDUCTIONS:
            return _REDUCTIONS[self.__name__](array, axis, **options)
        return self._in_numpy("reduce", array, axis, **options)

    def accumulate(self, array: ArrayLike, axis: int = 0, **options: Any) -> Any:
        """The running results along an axis."""
        if self.__name__ in _SCANS:
            return _SCANS[self.__name__](array, axis, **options)
        return self._in_numpy("accumulate", array, axis, **options)

    def reduceat(self, *args: Any, **options: Any) -> Any:
        """Combines runs of elements, in NumPy."""
        return self._in_numpy("reduceat", *args, **options)

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> ndarray:
        """The result for each pair of elements."""
        x, y = as_array(a), as_array(b)
        return self(x[(..., *(None,) * y.ndim)], y, **options)

    def at(self, a: ArrayLike, indices: Any, *values: ArrayLike) -> None:
        """Updates `a[indices]` in place, once for each time that an element is selected."""
        if (
            type(a) is ndarray
            and self.__name__ in _UPDATES
            and np.can_cast(as_array(values[0]).dtype, a.dtype, "same_kind")
        ):
            _core.combine_at(a, indices, values[0], _UPDATES[self.__name__])
        else:
            self._in_numpy("at", a, indices, *values)

    def __repr__(self) -> str:
        return f"<lazuli.ufunc {self.__name__!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return ufunc, (self.__name__,)
