"""Times lazuli and its peers on each workload, and prints a Markdown table.

Each engine is a process of its own, and they take turns, so that noise falls on all alike. A peer
runs twice, with the default heap and with one that never returns memory, and its better time
counts. Every result is checked against float64: NumPy's, or for a model PyTorch's.

A worker reads a command from each line, and answers with a number:

    load NAME       reads the workload's arrays from the folder, and writes output_N.npy there
    model NAME      the same for a model, with the arrays in inputs/ and onnx_file.txt
    time SECONDS    calls it for that long, and answers with the median call in microseconds
"""

from __future__ import annotations

import argparse
import itertools
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from engines import ENGINES, MODEL_ENGINES, THREADS, numpy_engine
from models import MODELS, Model
from workloads import WORKLOADS, Workload

Options = argparse.Namespace

TOLERANCE = 1e-4
BATCHES = (1, 8)
TOKENS = 128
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

    def peak_mebibytes(self) -> float:
        """The most memory that the whole process has had resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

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


def prepare_model(model: Model, batch: int, folder: Path) -> list[np.ndarray]:
    """The same for a model."""
    import torch

    (folder / "onnx_file.txt").write_text(str(model.onnx_file()))
    shutil.rmtree(folder / "inputs", ignore_errors=True)
    (folder / "inputs").mkdir()
    wide = {}
    for name, array in model.inputs(model, batch, TOKENS).items():
        np.save(folder / "inputs" / f"{name}.npy", array)
        wide[name] = torch.tensor(array.astype(np.float64) if array.dtype.kind == "f" else array)
    with torch.no_grad():
        return [model.module(model).double()(**wide).numpy()]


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


def race(
    workers: list[Worker], load: str, expected: list[np.ndarray], folder: Path, args: Options
) -> list[float]:
    """Returns each worker's microseconds: the median of its rounds."""
    for worker in workers:
        worker.ask(load)
        check(worker.engine, expected, folder)
    turn = (f"time {WARM_UP_SECONDS}", f"time {args.seconds}")
    table = [[worker.ask(*turn) for worker in workers] for _ in range(args.rounds)]
    return [statistics.median(times) for times in zip(*table, strict=True)]


def least(workers: list[Worker], figures: list[float]) -> dict[str, float]:
    """For each engine, the better figure of its two heaps."""
    best: dict[str, float] = {}
    for worker, figure in zip(workers, figures, strict=True):
        best[worker.engine] = min(best.get(worker.engine, np.inf), figure)
    return best


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_head(*cells: str) -> None:
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def print_times(name: str, times: dict[str, float], *more: str) -> float:
    """Returns the best peer's time over lazuli's."""
    ratio = min(t for engine, t in times.items() if engine != "lazuli") / times["lazuli"]
    cells = (np.format_float_positional(t / 1e3, 3, fractional=False, trim="-") for t in times.values())
    print_row(name, *cells, f"{ratio:.2f}", *more)
    return ratio


def compare_workloads(names: list[str], folder: Path, args: Options) -> None:
    ratios: dict[str, float] = {}
    with ExitStack() as stack:
        workers = start_workers(args.lazuli, args.peers, folder, stack)
        print_head("Workload, in ms", "lazuli", *args.peers, "Best peer / lazuli")
        for name in names:
            times = race(workers, f"load {name}", prepare(WORKLOADS[name], folder), folder, args)
            ratios[name] = print_times(name, least(workers, times))
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.2f}")
    if large := [ratio for name, ratio in ratios.items() if name != "tiny_chain"]:
        print(f"Without tiny_chain: {statistics.geometric_mean(large):.2f}\n")


def compare_models(names: list[str], folder: Path, args: Options) -> None:
    """Each row has new processes, so that their peak memory is its own."""
    peers = [peer for peer in args.peers if peer in MODEL_ENGINES]
    peaks = (f"{engine}, MiB" for engine in ("lazuli", *peers))
    print_head("Model, in ms", "lazuli", *peers, "Best peer / lazuli", *peaks)
    ratios = []
    for name, batch in itertools.product(names, BATCHES):
        expected = prepare_model(MODELS[name], batch, folder)
        with ExitStack() as stack:
            workers = start_workers(args.lazuli, peers, folder, stack)
            times = least(workers, race(workers, f"model {name}", expected, folder, args))
            memory = least(workers, [worker.peak_mebibytes() for worker in workers]).values()
        ratios.append(print_times(f"{name}, batch {batch}", times, *(f"{m:.0f}" for m in memory)))
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    everything = [*WORKLOADS, *MODELS]
    parser.add_argument("--lazuli", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peers", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--workloads", nargs="+", choices=everything, default=everything)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="the length of one turn")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        if names := [name for name in args.workloads if name in WORKLOADS]:
            compare_workloads(names, Path(folder), args)
        names = [name for name in args.workloads if name in MODELS]
        if names and MODEL_ENGINES.keys() & args.peers:
            compare_models(names, Path(folder), args)


if __name__ == "__main__":
    main()
