"""Runs in NumPy what lazuli lacks."""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from lazuli import _core
from lazuli._core import ndarray
from lazuli._types import READ_ONLY, from_numpy, is_supported

Function = TypeVar("Function", bound=Callable[..., Any])

# These write to their first argument. Any other gets read-only memory, so no write can be lost.
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle"}
_WRITING_METHODS = {"ndarray.partition", "ndarray.setfield"}


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(_mapped(function, part) for part in value)
    if type(value) in (tuple, list):
        parts = [_mapped(function, part) for part in value]
        is_same = all(new is old for new, old in zip(parts, value, strict=True))
        return value if is_same else type(value)(parts)
    if type(value) is dict:
        return {key: _mapped(function, part) for key, part in value.items()}
    return function(value)


def _to_numpy(value: Any) -> Any:
    if type(value) is not ndarray:
        return value.__wrapped__ if type(value) is Borrowed else value
    return np.asarray(value)[()] if value.ndim == 0 else np.asarray(value)


def _from_numpy(value: Any) -> Any:
    if not (type(value) is np.ndarray or isinstance(value, np.generic)):
        return value
    if not is_supported(value.dtype):
        return value
    array = from_numpy(np.asarray(value))
    if isinstance(value, np.generic):
        return array[()]
    if not value.flags.writeable:  # As a view of an operand is.
        array._access = READ_ONLY
    return array


def _outputs(function: Any, name: str, count: int) -> set[int | str]:
    """The positions and the names of the arguments that it writes to."""
    if isinstance(function, np.ufunc):
        return {"out", *range(function.nin, count)}
    if name in _WRITERS or getattr(function, "__qualname__", "") in _WRITING_METHODS:
        return {0, "a", "arr", "dst", "x"}
    try:
        return (
            {"out", list(inspect.signature(function).parameters).index("out")}
            if count > 1
            else {"out"}
        )
    except (TypeError, ValueError):  # It has no signature, or no such parameter.
        return {"out"}


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Evaluates the arrays among the arguments, and gives arrays for NumPy's."""
    name = getattr(function, "__name__", type(function).__name__)
    copies: dict[int, tuple[ndarray, Any]] = {}

    def writable(value: Any) -> Any:
        if type(value) is not ndarray:
            if isinstance(value, np.ndarray):
                given.add(id(value))
            return value
        copy = np.array(value)
        copies[id(copy)] = (value, copy)
        return copy

    def restored(value: Any) -> Any:
        if id(value) in given:
            return value
        return copies[id(value)][0] if id(value) in copies else _from_numpy(value)

    given: set[int] = set()
    outputs = _outputs(function, name, len(args))

    def passed(key: int | str, value: Any) -> Any:
        if key not in outputs:
            return _mapped(_to_numpy, value)
        return value if type(value) is list else _mapped(writable, value)

    arguments = [passed(i, value) for i, value in enumerate(args)]
    options = {key: passed(key, value) for key, value in kwargs.items()}
    start = time.perf_counter()
    result = function(*arguments, **options)
    _core.note_numpy_call(name, time.perf_counter() - start)
    for array, copy in copies.values():
        array[...] = copy
    if name == "frombuffer":  # A write to our copy would not reach the buffer.
        result.flags.writeable = False
    return _mapped(restored, result)


class Borrowed:
    """An object of NumPy's, such as a ufunc or a generator, that takes and gives our arrays."""

    def __init__(self, wrapped: Any) -> None:
        self.__wrapped__ = wrapped
        self.__doc__ = wrapped.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = call_numpy(self.__wrapped__, args, kwargs)
        draws = type(result).__name__ in ("Generator", "RandomState")
        return Borrowed(result) if draws else result

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # It is being unpickled.
            raise AttributeError(name)
        return borrowed(self.__wrapped__, name)

    def __getitem__(self, index: Any) -> Any:
        return call_numpy(self.__wrapped__.__getitem__, (index,), {})

    def __instancecheck__(self, other: Any) -> bool:
        return isinstance(getattr(other, "__wrapped__", other), self.__wrapped__)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | other

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<NumPy's {self.__wrapped__!r}, on lazuli's arrays>"


def borrowed(owner: Any, name: str) -> Any:
    """That attribute of a NumPy module or object. Types and constants are NumPy's own."""
    if name.startswith("__") and name != "__name__":
        raise AttributeError(name)
    value = getattr(owner, name)
    if name in ("Generator", "RandomState", "mgrid", "ogrid", "r_", "c_"):
        return Borrowed(value)
    if isinstance(value, type) or name == "testing":
        return value
    return Borrowed(value) if callable(value) or isinstance(value, ModuleType) else value


def store(out: Any, result: ndarray) -> Any:
    """Writes a result to the array that was given as `out`."""
    (target,) = out if isinstance(out, tuple) else (out,)
    if type(target) is ndarray:
        _core.store_result(target, result)
    else:
        np.copyto(target, np.asarray(result))
    return target


def like_numpy(function: Function) -> Function:
    """Adds `out`, and leaves to NumPy's function any argument or type that this one lacks."""
    module = function.__module__.rpartition(".")[2]
    name = function.__name__

    @functools.wraps(function)
    def wrapper(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        out = out[0] if isinstance(out, tuple) else out
        try:
            result = function(*args, **kwargs)
            if out is not None and (out.shape, out.dtype) != (result.shape, result.dtype):
                raise TypeError("NumPy computes in the type of `out`, and checks its shape")
        except TypeError:
            theirs = getattr(np if module.startswith("_") else getattr(np, module), name, None)
            if theirs is None:
                raise
            return call_numpy(theirs, args, kwargs if out is None else {**kwargs, "out": out})
        return result if out is None else store(out, result)

    return cast(Function, wrapper)
