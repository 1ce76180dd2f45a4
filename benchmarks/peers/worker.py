"""A peer's side of the protocol that workers.py describes: worker.py ENGINE FOLDER."""

from __future__ import annotations

import importlib
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from engines import ENGINES, MODEL_ENGINES, Call
from products import peer_call
from programs import PROGRAMS
from training import LOSSES, TRAINERS
from workloads import WORKLOADS

LIBRARIES = {"ORT": "onnxruntime", "OpenVINO": "openvino"}


def load_workload(engine: str, name: str, folder: Path) -> Call:
    work = (WORKLOADS | PROGRAMS | LOSSES)[name]
    inputs = {name: np.load(folder / f"{name}.npy") for name in work.inputs}
    weights = {name: np.load(folder / f"{name}.npy") for name in work.weights}
    return (TRAINERS if name in LOSSES else ENGINES)[engine](work, inputs, weights)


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


def main() -> None:
    engine, folder = sys.argv[1:]
    call: Call = tuple
    for line in sys.stdin:
        command, argument = line.split()
        if command == "time":
            print(median_microseconds(call, float(argument)), flush=True)
            continue
        if command == "model":
            importlib.import_module(LIBRARIES.get(engine, "torch"))
            start = time.perf_counter()
            call = load_model(engine, argument, Path(folder))
        elif command == "product":
            call = peer_call(engine, argument, Path(folder))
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
