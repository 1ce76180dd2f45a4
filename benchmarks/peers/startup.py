"""What comes before the steady state: first results, the disk cache, and long chains of ops."""

from __future__ import annotations

import itertools
import random
import statistics
import tempfile
from contextlib import ExitStack

import numpy as np
import onnx
import onnx_trace
from engines import numpy_engine
from models import MODELS
from report import milliseconds, print_head, print_row
from workers import TOKENS, Options, check, prepare, start, write_model
from workloads import WORKLOADS, Array, Namespace, Workload, normal

NO_CACHE = "/dev/null"


def first_results(args: Options) -> None:
    """Each figure is from a new process."""
    print_head(
        "First result, in ms",
        "lazuli",
        "JAX",
        "JAX / lazuli",
        "Warm disk cache",
        "Of that, oneDNN",
        "Kernels compiled",
    )
    ratios = []
    for name, work in WORKLOADS.items():
        expected = prepare(work, args.folder)
        with ExitStack() as stack:
            cache = stack.enter_context(tempfile.TemporaryDirectory())
            times = []
            for engine in ("lazuli", "JAX", "lazuli"):
                worker = start(engine, args, stack, LAZULI_CACHE_DIR=cache)
                times.append(worker.ask(f"load {name}"))
                check(engine, expected, args.folder)
            cold, jax, warm = times
            ratios.append(jax / cold)
            later = (
                milliseconds(warm),
                milliseconds(worker.ask("ask onednn")),
                f"{worker.ask('ask compiled'):.0f}",
            )
        print_row(name, milliseconds(cold), milliseconds(jax), f"{ratios[-1]:.1f}", *later)
    print(f"\nMedian: {statistics.median(ratios):.1f}")


def models(args: Options) -> None:
    """Loading a model and its first result, each in a new process that has no compiled code."""
    engines = ("lazuli", "ORT")
    print_head("Load and first result, in ms", *engines, "ORT / lazuli")
    for name, model in MODELS.items():
        write_model(model.onnx_file(), model.inputs(model, 1, TOKENS), args.folder)
        times: dict[str, list[float]] = {engine: [] for engine in engines}
        for _, engine in itertools.product(range(args.rounds), engines):
            with ExitStack() as stack:
                worker = start(engine, args, stack, LAZULI_CACHE_DIR=NO_CACHE)
                times[engine].append(worker.ask(f"model {name}"))
        ours, theirs = map(statistics.median, times.values())
        print_row(name, milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}")


def random_chain(length: int) -> Workload:
    """No stretch of it repeats, so no kernel serves twice. Each tanh keeps errors from growing."""

    def body(xp: Namespace, x: Array, y: Array) -> tuple[Array, ...]:
        choices = random.Random(length)
        for _ in range(length // 5):
            for _ in range(4):
                kind, number = choices.randrange(3), choices.uniform(0.5, 1)
                x = x * number if kind == 0 else x + number if kind == 1 else x - y
            x = xp.tanh(x)
        return (x,)

    return Workload("chain", body, {"x": normal(1024), "y": normal(1024)})


def chains(args: Options) -> None:
    print_head(
        "A chain from ONNX, in ms", "lazuli, first", "ORT, first", "lazuli, steady", "ORT, steady"
    )
    for length, engines in ((10_000, ["lazuli", "ORT"]), (100_000, ["lazuli"])):
        work = random_chain(length)
        inputs = work.make()
        expected = list(
            numpy_engine(work, {n: x.astype(np.float64) for n, x in inputs.items()}, {})()
        )
        onnx.save(onnx_trace.trace(work, inputs, {}), args.folder / "chain.onnx")
        write_model(args.folder / "chain.onnx", inputs, args.folder)
        cells = [""] * 4
        for i, engine in enumerate(engines):
            firsts = []
            for _ in range(args.rounds):
                with ExitStack() as stack:
                    worker = start(engine, args, stack, LAZULI_CACHE_DIR=NO_CACHE)
                    firsts.append(worker.ask("model chain"))
                    check(engine, expected, args.folder)
                    cells[2 + i] = milliseconds(worker.ask(f"time {args.seconds}"))
            cells[i] = milliseconds(statistics.median(firsts))
        print_row(f"{length:,} ops", *cells)


def measure(args: Options) -> None:
    first_results(args)
    chains(args)
