"""A peer's side of the protocol that compare.py describes: worker.py ENGINE FOLDER."""

from __future__ import annotations

import statistics
import sys
import time
from pathlib import Path

import numpy as np
from engines import ENGINES, Call
from workloads import WORKLOADS


def load(engine: str, name: str, folder: Path) -> Call:
    work = WORKLOADS[name]
    inputs = {name: np.load(folder / f"{name}.npy") for name in work.inputs}
    weights = {name: np.load(folder / f"{name}.npy") for name in work.weights}
    call = ENGINES[engine](work, inputs, weights)
    for i, output in enumerate(call()):
        np.save(folder / f"output_{i}.npy", np.asarray(output))
    return call


def median_microseconds(call: Call, seconds: float) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter_ns()
        call()
        times.append((time.perf_counter_ns() - start) / 1e3)
    return statistics.median(times)


def main() -> None:
    engine, folder = sys.argv[1:]
    call: Call = tuple
    for line in sys.stdin:
        command, argument = line.split()
        if command == "load":
            call = load(engine, argument, Path(folder))
        print(0 if command == "load" else median_microseconds(call, float(argument)), flush=True)


if __name__ == "__main__":
    main()
