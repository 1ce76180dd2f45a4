"""A peer's side of the protocol that workers.py describes: worker.py ENGINE FOLDER."""

from __future__ import annotations

import importlib
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from decoder import Generator
from engines import ENGINES, MODEL_ENGINES, Call, openvino_call, ort_model, ort_session
from loop_programs import LOOPS, jax_call, numpy_call
from products import peer_call
from programs import PROGRAMS
from science_programs import SCIENCE, SCIENCE_ENGINES
from serving import serve
from training import LOSSES, TRAINERS
from workloads import WORKLOADS, Arrays, Workload

LIBRARIES = {"ORT": "onnxruntime", "OpenVINO": "openvino"}


def load_loop(engine: str, work: Workload, inputs: Arrays) -> Call:
    if engine != "Numba":
        return (jax_call if engine == "JAX" else numpy_call)(work, inputs)
    from loop_numba import numba_call

    return numba_call(work, inputs)


def load_workload(engine: str, name: str, folder: Path) -> Call:
    work = (WORKLOADS | PROGRAMS | LOSSES | LOOPS)[name]
    inputs = {name: np.load(folder / f"{name}.npy") for name in work.inputs}
    if name in LOOPS:
        return load_loop(engine, work, inputs)
    weights = {name: np.load(folder / f"{name}.npy") for name in work.weights}
    return (TRAINERS if name in LOSSES else ENGINES)[engine](work, inputs, weights)


def load_science(engine: str, name: str, folder: Path) -> Call:
    inputs = {key: np.load(folder / f"{key}.npy") for key in SCIENCE[name].inputs}
    return SCIENCE_ENGINES[engine](SCIENCE[name], inputs)


def load_model(engine: str, name: str, folder: Path) -> Call:
    inputs = {file.stem: np.load(file) for file in (folder / "inputs").iterdir()}
    return MODEL_ENGINES[engine](name, (folder / "onnx_file.txt").read_text(), inputs)


def first_call(call: Call, start: float, folder: Path) -> float:
    outputs = call()
    microseconds = (time.perf_counter() - start) * 1e6
    for i, output in enumerate(outputs):
        np.save(folder / f"output_{i}.npy", np.asarray(output))
    return microseconds


def median_microseconds(call: Call, seconds: float) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter_ns()
        call()
        times.append((time.perf_counter_ns() - start) / 1e3)
    return statistics.median(times)


class Changing:
    """The commands for work whose size changes."""

    def __init__(self, engine: str, folder: Path) -> None:
        self.engine, self.folder = engine, folder
        self.inputs: dict[str, np.ndarray] = {}  # What the call reads.
        self.result: list[Any] = []

    def file(self) -> str:
        return (self.folder / "onnx_file.txt").read_text()

    def any_length(self, name: str) -> None:
        self.whole = {file.stem: np.load(file) for file in (self.folder / "inputs").iterdir()}
        self.inputs |= self.whole
        if self.engine == "ORT":
            self.call = ort_model(name, self.file(), self.inputs)
        else:
            self.call = openvino_call(self.file(), self.inputs, any_shape=True)
        self.call()

    def cut(self, length: str) -> None:
        self.inputs |= {
            name: np.ascontiguousarray(x[:, : int(length)]) for name, x in self.whole.items()
        }
        self.result = self.call()[0]

    def decoder(self, _name: str) -> None:
        prompt = np.load(self.folder / "inputs" / "prompt.npy")
        self.generator = Generator(ort_session(self.file()), prompt)
        self.step("keep")

    def step(self, keeps: str) -> None:
        self.generator.step(keeps == "keep")
        if keeps == "keep":
            self.result.append(self.generator.tokens.item())

    def save(self, number: str) -> None:
        np.save(self.folder / f"output_{number}.npy", self.result)


def main() -> None:
    engine, folder = sys.argv[1:]
    call: Call = tuple
    changing = Changing(engine, Path(folder))
    for line in sys.stdin:
        command, argument = line.split()
        if command == "time":
            print(median_microseconds(call, float(argument)), flush=True)
            continue
        if command == "serve":
            print(serve(Path(folder)), flush=True)
            continue
        if hasattr(changing, command):
            start = time.perf_counter()
            getattr(changing, command)(argument)
            print((time.perf_counter() - start) * 1e6, flush=True)
            continue
        if command == "model":
            importlib.import_module(LIBRARIES.get(engine, "torch"))
            start = time.perf_counter()
            call = load_model(engine, argument, Path(folder))
        elif command in ("product", "science"):
            load = peer_call if command == "product" else load_science
            call = load(engine, argument, Path(folder))
            start = time.perf_counter()
        else:
            try:
                call = load_workload(engine, argument, Path(folder))
            except NotImplementedError:
                print("inf", flush=True)
                continue
            start = time.perf_counter()
        print(first_call(call, start, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
