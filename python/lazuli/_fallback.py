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
from lazuli._links import numpys_view, window_on
from lazuli._types import READ_ONLY, bfloat16, from_numpy, is_supported

Function = TypeVar("Function", bound=Callable[..., Any])

# These write to their first argument. Any other gets read-only memory, so no write can be lost.
_WRITERS = {"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "shuffle"}
_WRITING_METHODS = {"ndarray.partition", "ndarray.setfield"}


_PLAIN = {bool, int, float, complex, str, type(None)}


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


def _from_numpy(value: Any) -> Any:
    if not (type(value) is np.ndarray or isinstance(value, np.generic)):
        return value
    if not is_supported(value.dtype):
        return value
    array = from_numpy(np.asarray(value))
    if isinstance(value, np.generic):
        return array[()]
    if not value.flags.writeable:  # It may be a view of a file.
        array._access = READ_ONLY
    return array


@functools.lru_cache(maxsize=1024)
def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # It has no signature.
        return []


def _outputs(function: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[Any]:
    """The positions and the names of the arguments that it writes to."""
    if isinstance(function, np.ufunc):
        return {"out", *range(function.nin, len(args))}
    names = _parameters(function) if len(args) > 1 else []
    named = dict(zip(names, args, strict=False)) | kwargs
    outputs = {"out", names.index("out")} if "out" in names else {"out"}
    if (
        name in _WRITERS
        or getattr(function, "__qualname__", "") in _WRITING_METHODS
        or (name == "nan_to_num" and not named.get("copy", True))
        or (name == "byteswap" and named.get("inplace", any(args[1:])))
        or named.get("overwrite_input")
    ):
        outputs |= {0, "a", "arr", "dst", "x"}
    return outputs


class _Loans:
    """The memory that one call of NumPy's gets for our arrays."""

    def __init__(self, name: str, gives_writable_views: bool) -> None:
        self._name, self._gives_writable_views = name, gives_writable_views
        self._read: list[tuple[Any, Any, Any]] = []  # Each with the memory of its root.
        self._written: list[tuple[Any, Any]] = []

    def to_read(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            self._read.append((None, None, value))
        if type(value) is not ndarray:
            return value.__wrapped__ if type(value) is Borrowed else value
        if value._is_symbolic:
            raise TypeError(
                f"this call of {self._name} needs values, and a traced array has no value"
            )
        if value.ndim == 0 or value.size == 0 or value.dtype is bfloat16:
            return np.asarray(value)[()]
        memory = np.asarray(_core.root(value))
        self._read.append((value, window_on(memory, value), memory))
        return self._read[-1][1]

    def to_write(self, value: Any) -> Any:
        memory = np.array(value) if type(value) is ndarray else value
        if isinstance(memory, np.ndarray):
            self._written.append((value, memory))
        return memory

    def write_back(self) -> None:
        for array, memory in self._written:
            if array is not memory:
                array[...] = memory

    def returned(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return Borrowed(value) if _is_generator(value) else _from_numpy(value)
        for array, memory, *_ in self._written + self._read:
            if value is memory:
                return array
        for array, _, memory in self._read:
            if not np.may_share_memory(value, memory):
                continue
            if array is None or type(value) is not np.ndarray or not is_supported(value.dtype):
                return value
            view = numpys_view(value, _core.root(array), memory)
            if not (self._gives_writable_views and array.flags.writeable):
                view._access = READ_ONLY
            return view
        return _from_numpy(value)


def _exclusively(targets: list[ndarray], work: Callable[[], Any]) -> Any:
    return (
        _core.exclusively(targets[0], lambda: _exclusively(targets[1:], work))
        if targets
        else work()
    )


def call_numpy(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Evaluates the arrays among the arguments, and gives arrays for NumPy's."""
    name = getattr(function, "__name__", type(function).__name__)
    loans = _Loans(name, kwargs.get("writeable", name != "sliding_window_view"))

    def run(arguments: Any, options: dict[str, Any]) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **options)
        _core.note_numpy_call(name, time.perf_counter() - start)
        if name == "frombuffer":  # A write to our copy would not reach the buffer.
            result.flags.writeable = False
        return result if type(result) in _PLAIN else _mapped(loans.returned, result)

    if _PLAIN.issuperset(map(type, (*args, *kwargs.values()))):
        return run(args, kwargs)
    outputs = _outputs(function, name, args, kwargs)
    targets: list[Any] = []
    for key, value in (*enumerate(args), *kwargs.items()):
        if key in outputs:
            targets += value if type(value) is tuple else [value]

    def passed(key: int | str, value: Any) -> Any:
        if key not in outputs:
            return _mapped(loans.to_read, value)
        return value if type(value) is list else _mapped(loans.to_write, value)

    def run_on_loans() -> Any:
        arguments = [passed(i, value) for i, value in enumerate(args)]
        result = run(arguments, {key: passed(key, value) for key, value in kwargs.items()})
        loans.write_back()
        return result

    own = [x for x in targets if type(x) is ndarray and x.ndim > 0]
    return _exclusively(sorted(own, key=lambda x: x._cell), run_on_loans)


def require_fresh_draws(trace: int) -> None:
    """For a generator that was made in that trace."""
    if _core.replayed_trace() not in (0, trace):
        raise ValueError(
            "a compiled function or a loop's body is traced once, so it would repeat these random "
            "numbers; pass them in, or make a lazuli.random.KeyedGenerator inside it, from a key "
            "that changes"
        )


def _is_generator(value: Any) -> bool:
    return type(value).__name__ in ("Generator", "RandomState")


class Borrowed:
    """An object of NumPy's, such as a ufunc or a generator, that takes and gives our arrays."""

    def __init__(self, wrapped: Any, trace: int = 0) -> None:
        self.__wrapped__ = wrapped
        self._trace = trace
        self.__doc__ = wrapped.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _is_generator(getattr(self.__wrapped__, "__self__", None)):
            require_fresh_draws(self._trace)
        result = call_numpy(self.__wrapped__, args, kwargs)
        if type(result) is Borrowed and any(type(x) is int for x in (*args, *kwargs.values())):
            result._trace = _core.replayed_trace()  # Its seed is part of the trace.
        return result

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":  # It is being unpickled.
            raise AttributeError(name)
        return borrowed(self.__wrapped__, name, self._trace)

    def __getitem__(self, index: Any) -> Any:
        return call_numpy(self.__wrapped__.__getitem__, (index,), {})

    def __instancecheck__(self, other: Any) -> bool:
        return isinstance(getattr(other, "__wrapped__", other), self.__wrapped__)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | other

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<NumPy's {self.__wrapped__!r}, on lazuli's arrays>"


def borrowed(owner: Any, name: str, trace: int = 0) -> Any:
    """That attribute of a NumPy module or object. Types and constants are NumPy's own."""
    if name.startswith("__") and name != "__name__":
        raise AttributeError(name)
    value = getattr(owner, name)
    if name in ("Generator", "RandomState", "mgrid", "ogrid", "r_", "c_"):
        return Borrowed(value)
    if isinstance(value, type) or name == "testing":
        return value
    return Borrowed(value, trace) if callable(value) or isinstance(value, ModuleType) else value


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
