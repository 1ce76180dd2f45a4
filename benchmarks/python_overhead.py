"""Times ten ops on 64 elements, and the import, beside NumPy. It needs the wheel installed."""

from __future__ import annotations

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import lazuli as lz
import numpy as np

ROUNDS = 15


def ten_ops(xp: Any, x: Any, y: Any) -> Any:
    z = xp.exp(-x * y) + x
    return xp.sqrt(z * z + 1.0) / y - x


def race(rivals: dict[str, Callable[[], float]]) -> None:
    rounds = [[measure() for measure in rivals.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(rivals, medians, strict=True):
        print(f"{name:16}{seconds * 1e6:10.2f} us{seconds / medians[0]:7.2f} x NumPy's time")


def per_call(call: Callable[[], object]) -> Callable[[], float]:
    return lambda: timeit.timeit(call, number=5000) / 5000


def importing(module: str) -> Callable[[], float]:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return lambda: float(subprocess.check_output([sys.executable, "-c", code]))


def main() -> None:
    x, y = np.linspace(0, 1, 64), np.linspace(1, 2, 64)
    a, b = lz.asarray(x), lz.asarray(y)
    compiled = lz.compile(lambda x, y: ten_ops(lz, x, y))
    race(
        {
            "NumPy": per_call(lambda: ten_ops(np, x, y)),
            "lazily": per_call(lambda: lz.eval(ten_ops(lz, a, b))),
            "compiled": per_call(lambda: compiled(a, b)),
        }
    )
    race({"import numpy": importing("numpy"), "import lazuli": importing("lazuli")})


if __name__ == "__main__":
    main()
