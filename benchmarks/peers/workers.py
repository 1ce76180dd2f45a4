"""The engines' processes: starting them, giving them work, and checking and timing it.

A worker reads a command from each line, and answers with a number:

    load NAME       reads the workload's arrays from the folder, calls it once, and writes
                    output_N.npy there; the answer is that first call in microseconds, or inf if
                    the engine has no kernel for those types
    science NAME    the same for one of science_programs.py
    train NAME      the same for a loss, of which each call is a step of training
    model NAME      the same for the model in onnx_file.txt, with the arrays in inputs/; the time
                    includes loading it
    product FORM    the same for one product of operand_0.npy and so on: a matmul in a layout such
                    as "nt", or "causal" attention. Nothing is kept from one call to the next
    time SECONDS    calls it for that long, and answers with the median call in microseconds

For work whose size changes, these answer with the microseconds of one call:

    any_length NAME as model, but not prepared for these shapes alone
    cut LENGTH      calls it on the first tokens of its inputs
    decoder NAME    loads the decoder in onnx_file.txt, and gives it inputs/prompt.npy
    step keep|drop  computes the next token, and goes on from there or not
    save 0          writes the last result, or all tokens, to output_0.npy
    serve all       answers the requests of server.npz: see serving.py

lazuli's also knows:

    record NAME     as load, but each call records the ops and evaluates them
    steps FORM:N    runs a loop of that many steps, and answers with its compile time
    ask FIGURE      compiled (kernels so far), plans (so far),
                    peak (bytes), onednn (microseconds of its set-up so
                    far), or floor (the least that the machine's limits allow the last workload)
"""

from __future__ import annotations

import argparse
import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from engines import THREADS, numpy_engine
from models import TOLERANCE, Model
from workloads import Arrays, Workload

Options = argparse.Namespace

WARM_UP_SECONDS = 0.05
TOKENS = 128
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
        return self.ask_each(commands)[-1]

    def ask_each(self, commands: Sequence[str]) -> list[float]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        answers = []
        for command in commands:
            print(command, file=self.process.stdin, flush=True)
            if not (answer := self.process.stdout.readline()):
                sys.exit(f"{self.engine} failed on '{command}'")
            answers.append(float(answer))
        self.process.send_signal(signal.SIGSTOP)
        return answers

    def mebibytes(self, figure: str) -> float:
        """The memory that the whole process has resident: VmRSS now, and VmHWM at most."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{figure}:\s*(\d+)", status)[0]) / 1024

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.communicate()


def start(engine: str, args: Options, stack: ExitStack, **settings: str) -> Worker:
    variables = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    variables["LAZULI_THREADS"] = str(THREADS)
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        variables[f"{library}_NUM_THREADS"] = str(THREADS)
    # Every engine caches its code there, so that each run starts cold.
    variables["TMPDIR"] = variables["LAZULI_CACHE_DIR"] = str(args.folder)
    script = [sys.executable, str(Path(__file__).with_name("worker.py")), engine]
    command = [str(args.lazuli)] if engine == "lazuli" else script
    worker = Worker(engine, [*command, str(args.folder)], variables | settings)
    stack.callback(worker.close)
    return worker


def start_all(peers: list[str], args: Options, stack: ExitStack) -> list[Worker]:
    """lazuli first, and then each peer with each heap."""
    heaps: list[dict[str, str]] = [{}, {"GLIBC_TUNABLES": TUNED_HEAP}]
    ours = start("lazuli", args, stack)
    return [ours, *(start(peer, args, stack, **heap) for peer in peers for heap in heaps)]


def prepare(work: Workload, folder: Path, arrays: Arrays | None = None) -> list[np.ndarray]:
    """Writes the workload's arrays, and returns its outputs in float64."""
    arrays = arrays or work.make()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    wide = {name: array.astype(np.float64) for name, array in arrays.items()}
    return list(numpy_engine(work, wide, {})())


def write_model(file: Path, inputs: Arrays, folder: Path) -> None:
    (folder / "onnx_file.txt").write_text(str(file))
    shutil.rmtree(folder / "inputs", ignore_errors=True)
    (folder / "inputs").mkdir()
    for name, array in inputs.items():
        np.save(folder / "inputs" / f"{name}.npy", array)


def prepare_model(model: Model, batch: int, folder: Path) -> list[np.ndarray]:
    """Writes a model's inputs, and returns its output in float64."""
    import torch

    inputs = model.inputs(model, batch, TOKENS)
    write_model(model.onnx_file(), inputs, folder)
    wide = {
        name: torch.tensor(array.astype(np.float64) if array.dtype.kind == "f" else array)
        for name, array in inputs.items()
    }
    with torch.no_grad():
        return [model.module(model).double()(**wide).numpy()]


def error_of(engine: str, expected: list[np.ndarray], folder: Path) -> float:
    """The largest relative error. Of positions, a near tie may decide one in 10,000 either way."""
    errors = []
    for i, want in enumerate(expected):
        file = folder / f"output_{i}.npy"
        got = np.load(file)
        file.unlink()
        if got.shape != want.shape:
            sys.exit(f"{engine}: output {i} has the shape {got.shape}, not {want.shape}")
        if want.dtype.kind == "i":
            errors.append(float(np.sum(got != want) > math.ceil(want.size / 10_000)))
        else:
            size = np.abs(want)
            errors.append(np.max(np.abs(got - want) / np.maximum(size, size.mean())))
    return float(np.max(errors))


def check(
    engine: str, expected: list[np.ndarray], folder: Path, tolerance: float = TOLERANCE
) -> None:
    if not (error := error_of(engine, expected, folder)) <= tolerance:
        sys.exit(f"{engine}: an output is off by {error:.1e}")


def settle() -> None:
    """After working out a result, this process's own BLAS threads spin for a while."""
    time.sleep(0.3)


def race(
    workers: list[Worker],
    load: str,
    expected: list[np.ndarray],
    args: Options,
    tolerance: float = TOLERANCE,
) -> list[float]:
    settle()
    for worker in workers:
        worker.ask(load)
        check(worker.engine, expected, args.folder, tolerance)
    return take_turns(workers, args)


def take_turns(workers: list[Worker], args: Options, share: float = 1) -> list[float]:
    """Returns each worker's microseconds: the median of its rounds. `share` shortens the turns."""
    turn = (f"time {share * WARM_UP_SECONDS}", f"time {share * args.seconds}")
    table = [[worker.ask(*turn) for worker in workers] for _ in range(args.rounds)]
    return [statistics.median(times) for times in zip(*table, strict=True)]


def least(workers: list[Worker], figures: list[float]) -> dict[str, float]:
    """For each engine, the better figure of its two heaps."""
    best: dict[str, float] = {}
    for worker, figure in zip(workers, figures, strict=True):
        best[worker.engine] = min(best.get(worker.engine, np.inf), figure)
    return best
