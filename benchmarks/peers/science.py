"""Scientific programs, lone FFTs and factorisations, and batches of tiny solves."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from loops import print_mean, ratio_of
from report import milliseconds, print_head, print_row
from science_programs import LONE, MIXED, SCIENCE_ENGINES, TINY, scipy_call
from workers import Options, check, least, settle, start_all, take_turns
from workloads import Workload

# The signs of their vectors, and the order of eig's, are each library's own.
AMBIGUOUS = ("qr", "eigh", "svd", "eig")


def sorted_sizes(array: np.ndarray) -> np.ndarray:
    return np.sort(np.abs(array), axis=None)


def check_outputs(engine: str, work: Workload, expected: list[np.ndarray], folder: Path) -> None:
    if work.name in AMBIGUOUS:
        for file in (folder / f"output_{i}.npy" for i in range(len(expected))):
            np.save(file, sorted_sizes(np.load(file)))
        expected = list(map(sorted_sizes, expected))
    check(engine, expected, folder, 1e-7)


def measure(works: list[Workload], peers: list[str], args: Options) -> None:
    print_head("In ms", "lazuli", *peers, "Best peer / lazuli", "lazuli's first call")
    ratios = []
    with ExitStack() as stack:
        workers = start_all(peers, args, stack)
        for work in [work for work in works if work.name in args.only] or works:
            arrays = work.make()
            for key, array in arrays.items():
                np.save(args.folder / f"{key}.npy", array)
            expected = list(map(np.asarray, scipy_call(work, arrays)()))
            settle()
            firsts = []
            for worker in workers:
                firsts.append(worker.ask(f"science {work.name}"))
                check_outputs(worker.engine, work, expected, args.folder)
            times = least(workers, take_turns(workers, args))
            ratios.append(ratio_of(times))
            cells = map(milliseconds, times.values())
            print_row(work.name, *cells, f"{ratios[-1]:.2f}", milliseconds(firsts[0]))
    print_mean(ratios)


GROUPS = {"science": MIXED, "lone": LONE, "tiny_solves": TINY}
PARTS = {
    name: partial(measure, works, ["SciPy"] if works is LONE else list(SCIENCE_ENGINES))
    for name, works in GROUPS.items()
}
