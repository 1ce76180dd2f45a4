"""Views that are no slices. Each is computed from its source, and writes back to it."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from lazuli import _core
from lazuli._core import functions, ndarray
from lazuli._types import READ_ONLY, from_numpy

_ANYWHERE = 4096


def _address(x: np.ndarray[Any, Any]) -> int:
    return int(x.__array_interface__["data"][0])


def stand_in(x: ndarray) -> np.ndarray[Any, Any]:
    """A NumPy array with the layout of `x`, to ask about views. It has no elements to read."""
    interface = {
        "shape": x.shape,
        "strides": x.strides,
        "typestr": f"|V{x.itemsize}",
        "data": (_ANYWHERE + x._offset, True),
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def window_on(memory: np.ndarray[Any, Any], x: ndarray) -> np.ndarray[Any, Any]:
    """The elements of `x` in `memory`, which has those of its root."""
    return np.ndarray(x.shape, x.dtype, memory, x._offset, x.strides)


def part_of(z: ndarray, name: str) -> ndarray:
    """The "real" or the "imag" parts of complex numbers."""
    read = _core.kernels[name][1]

    def write(old: ndarray, part: ndarray) -> ndarray:
        return functions.complex(*((part, old.imag) if name == "real" else (old.real, part)))

    offset = z._offset + z.itemsize // 2 * (name == "imag")
    return _core.linked(read(z), z, read, write, offset, z.strides)


def picked_by(
    pick: Callable[[ndarray], ndarray], x: ndarray, theirs: Callable[[Any], Any]
) -> ndarray:
    """For a function that takes no element twice, and NumPy's, which gives that as a view."""

    def write(old: ndarray, part: ndarray) -> ndarray:
        line = old.flatten()
        line[pick(functions.positions(old.size).reshape(old.shape))] = part
        return line.reshape(old.shape)

    value, view = pick(x), theirs(stand_in(x))
    return _core.linked(value, x, pick, write, _address(view) - _ANYWHERE, view.strides)


def _repeats_elements(view: np.ndarray[Any, Any]) -> bool:
    span = view.itemsize
    for stride, size in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


def numpys_view(view: np.ndarray[Any, Any], x: ndarray, memory: np.ndarray[Any, Any]) -> ndarray:
    """For a view that NumPy made of `memory`, which has the elements of the root `x`."""
    shape, dtype, strides = view.shape, view.dtype, view.strides
    offset = _address(view) - _address(memory)

    def window(elements: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        return np.ndarray(shape, dtype, elements, offset, strides)

    def read(source: ndarray) -> ndarray:
        return from_numpy(window(np.asarray(source)))

    def write(old: ndarray, part: ndarray) -> ndarray:
        elements = np.array(old)
        window(elements)[...] = part
        return from_numpy(elements)

    linked = _core.linked(from_numpy(window(memory)), x, read, write, offset, strides)
    if _repeats_elements(view):
        linked._access = READ_ONLY
    return linked
