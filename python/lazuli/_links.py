"""Views that are no slices. Each is computed from its source, and writes back to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._types import READ_ONLY, from_numpy


def part_of(z: ndarray, name: str) -> ndarray:
    """The "real" or the "imag" parts of complex numbers."""
    read = _core.kernels[name][1]

    def write(old: ndarray, part: ndarray) -> ndarray:
        return functions.complex(*((part, old.imag) if name == "real" else (old.real, part)))

    return _core.linked(read(z), z, read, write)


def picked_by(pick: Callable[[ndarray], ndarray], x: ndarray) -> ndarray:
    """For a function that only moves elements, and takes none twice."""

    def write(old: ndarray, part: ndarray) -> ndarray:
        line = old.flatten()
        line[pick(functions.positions(old.size).reshape(old.shape))] = part
        return line.reshape(old.shape)

    return _core.linked(pick(x), x, pick, write)


def _repeats_elements(view: np.ndarray[Any, Any]) -> bool:
    span = view.itemsize
    for stride, size in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


def numpys_view(view: np.ndarray[Any, Any], x: ndarray, memory: np.ndarray[Any, Any]) -> ndarray:
    """For a view that NumPy made of `memory`, which has the elements of `x`."""
    shape, dtype, strides = view.shape, view.dtype, view.strides
    offset = view.__array_interface__["data"][0] - memory.__array_interface__["data"][0]

    def window(elements: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        return np.ndarray(shape, dtype, elements, offset, strides)

    def read(source: ndarray) -> ndarray:
        return from_numpy(window(np.asarray(source)))

    def write(old: ndarray, part: ndarray) -> ndarray:
        elements = np.array(old)
        window(elements)[...] = part
        return from_numpy(elements)

    linked = _core.linked(from_numpy(window(memory)), x, read, write)
    if _repeats_elements(view):
        linked._access = READ_ONLY
    return linked
