"""Times lazuli and its peers on each workload, and prints a Markdown table.

Each engine is a process of its own, and they take turns, so that noise falls on all alike. A peer
runs twice, with the default heap and with one that never returns memory, and its better time
counts. Every result is checked against NumPy in float64.

A worker reads a command from each line, and answers with a number:

    load NAME       reads the workload's arrays from the folder, and writes output_N.npy there
    time SECONDS    calls it for that long, and answers with the median call in microseconds
"""

from __future__ import annotations

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from engines import ENGINES, THREADS, numpy_engine
from workloads import WORKLOADS, Workload

TOLERANCE = 1e-4
WARM_UP_SECONDS = 0.05
TUNED_HEAP = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:"
    "glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1"
)


class Worker:
    """An engine's process. It is stopped between turns, because idle thread pools spin."""

    def __init__(self, engine: str, command: list[str], variables: dict[str, str]) -> None:
        self.engine = engine
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables
        )

    def ask(self, *commands: str) -> float:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            if not (answer := self.process.stdout.readline()):
                sys.exit(f"{self.engine} failed on '{command}'")
        self.process.send_signal(signal.SIGSTOP)
        return float(answer)

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def start_workers(lazuli: Path, peers: list[str], folder: Path, stack: ExitStack) -> list[Worker]:
    # XLA sizes its thread pool from the affinity mask, which the workers inherit.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    variables = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    for name in ("LAZULI_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        variables[name] = str(THREADS)
    variables["TMPDIR"] = str(folder)  # torch.compile and MLX cache their code there.
    workers = [Worker("lazuli", [str(lazuli), str(folder)], variables)]
    for peer in peers:
        command = [sys.executable, str(Path(__file__).with_name("worker.py")), peer, str(folder)]
        workers.append(Worker(peer, command, variables))
        workers.append(Worker(peer, command, variables | {"GLIBC_TUNABLES": TUNED_HEAP}))
    for worker in workers:
        stack.callback(worker.close)
    return workers


def prepare(work: Workload, folder: Path) -> list[np.ndarray]:
    """Writes the workload's arrays, and returns its outputs in float64."""
    arrays = work.make()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    wide = {name: array.astype(np.float64) for name, array in arrays.items()}
    return list(numpy_engine(work, wide, {})())


def check(engine: str, expected: list[np.ndarray], folder: Path) -> None:
    for i, want in enumerate(expected):
        file = folder / f"output_{i}.npy"
        got = np.load(file)
        file.unlink()
        size = np.abs(want)
        if got.shape != want.shape:
            sys.exit(f"{engine}: output {i} has the shape {got.shape}, not {want.shape}")
        error = np.max(np.abs(got - want) / np.maximum(size, size.mean()))
        if not error <= TOLERANCE:
            sys.exit(f"{engine}: output {i} is off by {error:.1e}")


def measure(
    work: Workload, workers: list[Worker], folder: Path, rounds: int, seconds: float
) -> dict[str, float]:
    """Returns each engine's microseconds: the median of its rounds."""
    expected = prepare(work, folder)
    for worker in workers:
        worker.ask(f"load {work.name}")
        check(worker.engine, expected, folder)
    turn = (f"time {WARM_UP_SECONDS}", f"time {seconds}")
    table = [[worker.ask(*turn) for worker in workers] for _ in range(rounds)]
    best: dict[str, float] = {}
    for worker, times in zip(workers, zip(*table, strict=True), strict=True):
        best[worker.engine] = min(best.get(worker.engine, np.inf), statistics.median(times))
    return best


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--lazuli", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peers", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="the length of one turn")
    args = parser.parse_args()

    ratios: dict[str, float] = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = start_workers(args.lazuli, args.peers, folder, stack)
        print_row("Workload, in ms", "lazuli", *args.peers, "Best peer / lazuli")
        print_row("---", *["---:"] * (len(args.peers) + 2))
        for name in args.workloads:
            times = measure(WORKLOADS[name], workers, folder, args.rounds, args.seconds)
            ratios[name] = min(times[peer] for peer in args.peers) / times["lazuli"]
            print_row(name, *(f"{t / 1e3:.3g}" for t in times.values()), f"{ratios[name]:.2f}")
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.2f}")
    if large := [ratio for name, ratio in ratios.items() if name != "tiny_chain"]:
        print(f"Without tiny_chain: {statistics.geometric_mean(large):.2f}")


if __name__ == "__main__":
    main()
