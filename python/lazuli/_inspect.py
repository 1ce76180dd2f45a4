"""Graphs, and what becomes of them."""

from __future__ import annotations

import html
import json
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from lazuli import _core
from lazuli._core import ndarray
from lazuli._trees import flatten, unflatten
from lazuli._types import ArrayLike, DTypeLike, as_array, as_dtype, as_shape

__all__ = ["Graph", "Profiler", "Report", "check", "explain", "placeholder"]

Path = str | os.PathLike[str]


def placeholder(name: str, shape: Any, dtype: DTypeLike = float) -> ndarray:
    """A named input of a `Graph`. Ops record on it, but it has no value."""
    return _core.placeholder(name, as_shape(shape), as_dtype(dtype))


def wrapped(core: _core.Graph) -> Graph:
    graph = Graph.__new__(Graph)
    graph._core = core
    return graph


class Graph:
    """A function from arrays to arrays, as IR: the work from these placeholders to the outputs."""

    def __init__(self, inputs: Sequence[ndarray], outputs: Sequence[ArrayLike]) -> None:
        self._core = _core.Graph(list(inputs), [as_array(x) for x in outputs])

    @staticmethod
    def of(source: Any, *args: Any) -> Graph:
        """The pending work of some arrays, or the graph of a function for arguments like these."""
        if not callable(source):
            return wrapped(_core.Graph.of(flatten((source, args))[0]))
        arrays, form = flatten(args, ())
        inputs = [placeholder(f"input_{i}", x.shape, x.dtype) for i, x in enumerate(arrays)]
        own = [x.copy() for x in inputs]
        outputs = flatten(source(*unflatten(form, own)))[0]
        return Graph(inputs, outputs + [x for x in own if x._writes])

    @staticmethod
    def parse(text: str, tensors: Mapping[str, ArrayLike] | None = None) -> Graph:
        """Reads IR text. `tensors` has the large constants that it names."""
        return wrapped(
            _core.Graph.parse(text, {k: as_array(v) for k, v in (tensors or {}).items()})
        )

    @staticmethod
    def load(path: Path) -> Graph:
        """Reads a `.lz` file."""
        return wrapped(_core.Graph.load(path))

    def save(self, path: Path) -> None:
        """Writes the files that `load` reads."""
        self._core.save(path)

    def __call__(self, *inputs: ArrayLike) -> list[ndarray]:
        return self._core.run([as_array(x) for x in inputs])

    def __len__(self) -> int:
        return self._core.size()

    @property
    def inputs(self) -> list[str]:
        """Their names, in the order that a call takes them."""
        return self._core.input_names()

    def after(self, name: str) -> Graph:
        """The graph as it stands after one pass, or after "all"."""
        return wrapped(self._core.after(name))

    def text(self) -> str:
        """IR text, which `parse` reads."""
        return self._core.text()

    __str__ = text

    def dot(self) -> str:
        """Graphviz's dot language."""
        return self._core.dot()

    def svg(self) -> str:
        """That, drawn by Graphviz's `dot` program."""
        return self._core.svg()

    def dump(self, folder: Path) -> None:
        """Writes the graph after each pass, the plan, and each kernel's code."""
        self._core.dump(folder)

    def __reduce__(self) -> tuple[Callable[..., Graph], tuple[Any, ...]]:
        return Graph.parse, (self.text(), self._core.tensors())


class Report:
    """The plan of a graph. It prints as text, and a notebook shows it as a page."""

    def __init__(self, core: _core.Report) -> None:
        self._core = core

    def __repr__(self) -> str:
        return self._core.text()

    @property
    def kernels(self) -> list[dict[str, Any]]:
        """In the order that they run, with the keys of `json`."""
        return list(json.loads(self.json())["kernels"])

    def json(self) -> str:
        """The report as JSON."""
        return self._core.json()

    def html(self) -> str:
        """One self-contained page."""
        return self._core.html()

    def llvm_ir(self, kernel: int) -> str:
        """The LLVM IR of one kernel."""
        return self._core.llvm_ir(kernel)

    def assembly(self, kernel: int) -> str:
        """The assembly of one kernel."""
        return self._core.assembly(kernel)

    def opencl_source(self, kernel: int) -> str:
        """The OpenCL C of one kernel."""
        return self._core.opencl_source(kernel)

    def _repr_html_(self) -> str:
        # In a frame, or the page's styles would change the notebook's.
        page = html.escape(self.html())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:36em;border:0"></iframe>'


def _graph_and_inputs(
    source: Any, args: tuple[Any, ...]
) -> tuple[_core.Graph, list[ndarray] | None]:
    graph = source if isinstance(source, Graph) else Graph.of(source, *args)
    return graph._core, flatten(args, ())[0] if callable(source) and args else None


def explain(source: Any, *args: Any) -> Report:
    """The kernels of some pending arrays, a graph or a function. With arguments it times them."""
    return Report(_core.explain(*_graph_and_inputs(source, args)))


class CheckResult(NamedTuple):
    """What `check` found."""

    passed: bool
    message: str

    def __bool__(self) -> bool:
        return self.passed


def check(source: Any, *args: Any) -> CheckResult:
    """Compares each kernel with the reference interpreter. It takes what `explain` does."""
    graph, inputs = _graph_and_inputs(source, args)
    return CheckResult(*_core.check(graph, inputs or []))


class Event(NamedTuple):
    """Something that took time. The category "numpy" is for a function that ran in NumPy."""

    category: str
    name: str
    start: float
    seconds: float
    thread: int


class Profiler:
    """Records what lazuli does on every thread, inside a `with` block."""

    def __init__(self) -> None:
        self._core: _core.Profiler | None = None
        self._events: list[Event] = []

    def __enter__(self) -> Self:
        self._core = _core.Profiler()
        return self

    def __exit__(self, *error: object) -> None:
        self._events, self._core = self.events(), None

    def events(self) -> list[Event]:
        """Those so far."""
        return [Event(*fields) for fields in self._core.events()] if self._core else self._events

    def save(self, path: Path) -> None:
        """Writes them as a Chrome trace, which Perfetto opens."""
        spans = [
            {
                "ph": "X",
                "cat": category,
                "name": name,
                "ts": start * 1e6,
                "dur": seconds * 1e6,
                "pid": os.getpid(),
                "tid": thread,
            }
            for category, name, start, seconds, thread in self.events()
        ]
        pathlib.Path(path).write_text(json.dumps({"traceEvents": spans}))
