"""Evaluation, scopes, devices and settings."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Self, TypeVar

import numpy as np

from lazuli import _core
from lazuli._core import eval
from lazuli._types import ALL, bfloat16, isdtype

__all__ = [
    "ResourceScope",
    "__array_namespace_info__",
    "clear_caches",
    "default_device",
    "devices",
    "eval",
    "set_default_device",
    "set_fusion_enabled",
    "set_thread_count",
    "stats",
    "synchronize",
    "thread_count",
]

Tree = TypeVar("Tree")


class ResourceScope:
    """A `with` block, at whose end the arrays that were made inside release their memory.

    They cannot be used after that, unless they were passed to `keep`. Work that would hold more
    than `memory_limit` bytes raises `MemoryError`.
    """

    def __init__(self, memory_limit: int | None = None) -> None:
        self._limit = 2**64 - 1 if memory_limit is None else int(memory_limit)

    def __enter__(self) -> Self:
        self._core = _core.Scope(self._limit)
        return self

    def __exit__(self, *error: object) -> None:
        self._core.close()

    def keep(self, value: Tree) -> Tree:
        """Moves an array, or those of a container, to the scope around this one."""
        self._core.keep(value)
        return value

    @property
    def live_bytes(self) -> int:
        """What buffers that were allocated inside now hold."""
        return self._core.live_bytes()

    @property
    def peak_bytes(self) -> int:
        """The most that `live_bytes` has been."""
        return self._core.peak_bytes()


def devices() -> list[str]:
    """The name of each device. The first call loads the system's OpenCL drivers."""
    return _core.devices()


def default_device() -> str:
    """The device of new arrays."""
    return _core.default_device()


def set_default_device(device: str) -> None:
    """Changes that, to "cpu", "reference", "opencl" or "opencl:N"."""
    _core.set_default_device(device)


def thread_count() -> int:
    """The threads that one evaluation may use."""
    return _core.thread_count()


def set_thread_count(count: int) -> None:
    """Changes that."""
    _core.set_thread_count(count)


def set_fusion_enabled(enabled: bool) -> None:
    """With fusion off, each op is a kernel of its own."""
    _core.set_fusion_enabled(enabled)


def synchronize() -> None:
    """Waits until the default device has done all that was evaluated on it."""
    _core.synchronize()


def clear_caches() -> None:
    """Drops cached plans and kernels, and returns free memory to the system."""
    _core.clear_caches()


def stats() -> SimpleNamespace:
    """Counts since the process began, and the memory in use now."""
    return SimpleNamespace(**_core.stats())


class __array_namespace_info__:
    """What the array API standard lets a library ask."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return default_device()

    def devices(self) -> list[str]:
        return devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Any]:
        return dict(np.__array_namespace_info__().default_dtypes())

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Any]:
        standard = [dtype for dtype in ALL if dtype is not bfloat16 and dtype != np.float16]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
