"""ONNX models."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from lazuli import _core, _onnx
from lazuli._core import ndarray
from lazuli._inspect import Graph, wrapped
from lazuli._types import ArrayLike, as_array

__all__ = ["Model", "TensorInfo", "load"]


class TensorInfo(NamedTuple):
    """An input or an output, as the model declares it. An axis that varies has a name."""

    name: str
    dtype: str
    shape: tuple[int | str, ...] | None


class Model:
    """What `load` returns."""

    def __init__(self, core: _onnx.Model) -> None:
        self._core = core
        self.inputs = [TensorInfo(*fields) for fields in core.inputs()]
        self.outputs = [TensorInfo(*fields) for fields in core.outputs()]

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, ndarray]:
        """Runs at once, with inputs and outputs by name."""
        given = {name: _core.Opaque(as_array(x)) for name, x in inputs.items()}
        results = _core.interruptibly(self._core.run, given)
        return {output.name: results[output.name].array() for output in self.outputs}

    def __call__(self, *inputs: ArrayLike) -> list[ndarray]:
        if len(inputs) != len(self.inputs):
            raise TypeError(
                f"the model takes {[x.name for x in self.inputs]}, not {len(inputs)} arrays"
            )
        results = self.run({info.name: x for info, x in zip(self.inputs, inputs, strict=True)})
        return [results[output.name] for output in self.outputs]

    def graph(self, *inputs: ArrayLike) -> Graph:
        """The graph for inputs of these shapes."""
        return wrapped(self._core.graph([_core.Opaque(as_array(x)) for x in inputs]))

    def with_seed(self, seed: int) -> Model:
        """The same model, whose random operators draw the sequence that `seed` decides."""
        return Model(self._core.with_seed(seed))


def load(path: str | os.PathLike[str]) -> Model:
    """Reads and checks a `.onnx` file."""
    return Model(_onnx.load(path))
