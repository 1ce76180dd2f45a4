"""The methods of `ndarray`, and its place in the protocols of NumPy, pickle and DLPack."""

from __future__ import annotations

import importlib
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lazuli import _core, _creation, _elementwise, _products, _views
from lazuli._core import functions, ndarray
from lazuli._fallback import call_numpy
from lazuli._types import (
    FLOAT32,
    READ_ONLY,
    VALUE,
    ArrayLike,
    DTypeLike,
    as_array,
    bfloat16,
    converted,
)

_AS_FUNCTIONS = """all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min
nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
_IN_NUMPY = "argpartition byteswap choose compress dump dumps partition tobytes tofile view"
_UFUNCS = {
    theirs: getattr(module, name)
    for module in (_elementwise, _products)
    for name in module.__all__
    if isinstance(theirs := getattr(np, name, None), np.ufunc)
}
_MODULES = {"numpy": "lazuli", "numpy.linalg": "lazuli.linalg", "numpy.fft": "lazuli.fft"}


class Flags:
    """How an array lies in the one that it is a view of."""

    def __init__(self, array: ndarray) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        expected = self._array.itemsize
        for size, stride in zip(self._array.shape[::-1], self._array.strides[::-1], strict=True):
            if size > 1 and stride != expected:
                return self._array.size == 0
            expected *= size
        return True

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def f_contiguous(self) -> bool:
        return Flags(self._array.T).c_contiguous

    @property
    def writeable(self) -> bool:
        return self._array._access != READ_ONLY

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        if allowed and not self.writeable:
            raise ValueError("a read-only array stays so; write to a copy()")
        if not allowed:
            self._array._access = READ_ONLY

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name.lower())


class Flat:
    """The elements in row-major order, to read and to write."""

    def __init__(self, array: ndarray) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Iterator[ndarray]:
        return iter(self._array.reshape(-1))

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> Any:
        return np.array(self._array.reshape(-1), dtype)

    def __getitem__(self, index: Any) -> ndarray:
        return self._array.reshape(-1)[index].copy()

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        x, values = self._array, as_array(value, self._array.dtype)
        places = functions.positions(x.size)[index]
        if values.ndim > 0 and values.shape != places.shape:
            values = as_array(np.resize(values, places.shape))
        if x.flags.c_contiguous:
            x.reshape(-1)[index] = values
        else:
            x[np.unravel_index(places, x.shape)] = values


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(Flat, _name, lambda flat, other, name=_name: getattr(flat[...], name)(other))


def _unpickled(elements: Any, dtype: Any, device: str) -> ndarray:
    array = _creation.asarray(np.asarray(elements), dtype, device=device)
    return array[()] if isinstance(elements, np.generic) else array


def _one_or_many(parts: tuple[Any, ...]) -> Any:
    return parts[0] if len(parts) == 1 else parts


def _plain(x: ndarray) -> Any:
    """As NumPy has it: a scalar, if it is one."""
    elements = x.__array__()
    return elements[()] if x._access == VALUE else elements


class _Methods:
    """Each of these is moved to `ndarray`."""

    __array_priority__ = 100.0
    __class_getitem__: Any = classmethod(types.GenericAlias)

    T = property(_views.transpose.__wrapped__, doc="With the axes reversed.")  # type: ignore[attr-defined]
    mT = property(_views.matrix_transpose, doc="With the last two axes exchanged.")
    flags = property(Flags)
    flat = property(Flat, lambda x, value: Flat(x).__setitem__(..., value))
    real = property(_elementwise.real, lambda x, value: x.real.__setitem__(..., value))
    imag = property(_elementwise.imag, lambda x, value: x.imag.__setitem__(..., value))
    itemsize = property(lambda x: x.dtype.itemsize)
    nbytes = property(lambda x: x.size * x.dtype.itemsize)
    data = property(memoryview)

    def astype(
        self: Any, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> ndarray:
        """The elements in another type."""
        if casting != "unsafe" and not np.can_cast(self.dtype, dtype, casting):
            raise TypeError(f"{self.dtype} does not convert to {dtype} by the rule {casting!r}")
        result = _creation.astype(self, dtype, copy=copy)
        return result[()] if self._access == VALUE and self.ndim == 0 else result

    def copy(self: Any, order: str = "C") -> ndarray:
        """The elements as they are now."""
        return self if self._access == VALUE and self.ndim == 0 else _core.snapshot(self)

    def conj(self: Any) -> ndarray:
        """The complex conjugate."""
        return _elementwise.conjugate(self) if self.dtype.kind == "c" else as_array(self)

    conjugate = conj

    def reshape(self: Any, *shape: Any, **options: Any) -> ndarray:
        """The same elements in another shape."""
        return _views.reshape(self, _one_or_many(shape), **options)

    def transpose(self: Any, *axes: Any) -> ndarray:
        """With the axes in this order; by default reversed."""
        return _views.transpose(self, _one_or_many(axes) if axes else None)

    def flatten(self: Any, order: str = "C") -> ndarray:
        """A copy with one axis."""
        return _core.snapshot(_views.ravel(self, order))

    def fill(self: Any, value: ArrayLike) -> None:
        """Writes `value` to every element."""
        self[...] = value

    def sort(self: Any, axis: int = -1, **options: Any) -> None:
        """Sorts in place."""
        self[...] = sys.modules["lazuli"].sort(self, axis, **options)

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        """Cuts the elements off, or adds zeros, in place."""
        resized = _creation.zeros(_one_or_many(shape), self.dtype, device=self.device)
        count = min(self.size, resized.size)
        resized.reshape(-1)[:count] = self.reshape(-1)[:count]
        _core.replace(self, resized)

    def item(self: Any, *index: Any) -> Any:
        """One element, as a Python number."""
        if len(index) == 1 and not isinstance(index[0], tuple):
            return self.reshape(-1)[index]._item()
        if not index and self.size != 1:
            raise ValueError(f"an array of the shape {self.shape} is not one number")
        return (self[_one_or_many(index)] if index else self)._item()

    def is_integer(self: Any) -> bool:
        """Whether the only element is a whole number."""
        return float(self).is_integer()

    def tolist(self: Any) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self.__array__().tolist()

    def to_device(self: Any, device: str, /, *, stream: Any = None) -> ndarray:
        """The same values on "cpu", "opencl:0" or another device."""
        return _creation.asarray(self, device=device)

    def __iter__(self: Any) -> Iterator[ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: ArrayLike) -> bool:
        return bool((self == value).any())

    def __complex__(self: Any) -> complex:
        return complex(self._item())

    def __round__(self: Any, digits: int | None = None) -> Any:
        return round(self._item()) if digits is None else self.round(digits)

    def __trunc__(self: Any) -> int:
        return int(self)

    def __divmod__(self: Any, other: ArrayLike) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: ArrayLike) -> tuple[ndarray, ndarray]:
        return other // self, other % self

    def __hash__(self: Any) -> int:
        if self._access != VALUE or self.ndim > 0:
            raise TypeError("an array can change, so it has no hash")
        return hash(self._item())

    def __repr__(self: Any) -> str:
        if self._is_symbolic:
            return f"<traced {self.dtype} array of the shape {self.shape}>"
        text = repr(self.__array__())
        return text.replace("float32", "bfloat16") if self.dtype is bfloat16 else text

    def __str__(self: Any) -> str:
        return repr(self) if self._is_symbolic else str(_plain(self))

    def __format__(self: Any, form: str) -> str:
        return format(_plain(self), form) if form else str(self)

    def __copy__(self: Any) -> Any:
        return self.copy()

    def __deepcopy__(self: Any, memo: Any) -> Any:
        return self.copy()

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _unpickled, (_plain(self), self.dtype, self.device)

    def __array__(self: Any, dtype: DTypeLike = None, copy: bool | None = None) -> Any:
        lent = converted(self, FLOAT32) if self.dtype is bfloat16 else self
        return np.array(np.asarray(memoryview(_core.lend(lent))).view(lent.dtype), dtype, copy=copy)

    def __dlpack__(
        self: Any,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        # The older protocol cannot say that memory is read-only.
        if copy or (copy is None and (max_version or (0, 0))[0] < 1 and self.dtype is not bfloat16):
            return self.__array__(copy=True).__dlpack__(
                stream=stream, max_version=max_version, dl_device=dl_device
            )
        return _core.lend(self).__dlpack__(max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # It is always lent from the host.

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise ValueError(f"lazuli follows the standard up to 2024.12, not {api_version}")
        return sys.modules["lazuli"]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if (own := _UFUNCS.get(ufunc)) is not None:
            if method == "__call__" and not options:
                return own(*inputs)
            return getattr(own, method)(*inputs, **options)
        return call_numpy(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, options
        )

    def __array_function__(
        self, function: Any, kinds: Any, args: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        module = _MODULES.get(function.__module__)
        own = vars(importlib.import_module(module)).get(function.__name__) if module else None
        return own(*args, **options) if own else call_numpy(function, args, options)


def _in_numpy(name: str) -> Callable[..., Any]:
    def method(self: ndarray, *args: Any, **options: Any) -> Any:
        if name == "view" and not args and not options:
            return self[...]
        given = self if self.ndim else self.__array__()
        return call_numpy(getattr(np.ndarray, name), (given, *args), options)

    method.__doc__ = f"NumPy's `{name}`."
    return method


def add_methods(namespace: dict[str, Any]) -> None:
    for name, member in vars(_Methods).items():
        if name not in ("__dict__", "__doc__", "__module__", "__weakref__"):
            setattr(ndarray, name, member)
    for name in _AS_FUNCTIONS.split():
        setattr(ndarray, name, namespace[name])
    for name in _IN_NUMPY.split():
        setattr(ndarray, name, _in_numpy(name))
