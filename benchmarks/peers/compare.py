"""Times lazuli and its peers, and prints Markdown tables.

Each engine is a process of its own, and they take turns, so that noise falls on all alike. A peer
runs twice, with the default heap and with one that never returns memory, and its better time
counts. Every result is checked against float64: NumPy's, or for models and training
PyTorch's.
"""

from __future__ import annotations

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import chat
import loops
import many_shapes
import products
import quantized
import scaling
import science
import sizes
import startup
from engines import ENGINES, MODEL_ENGINES, THREADS
from loop_programs import LOOPS
from models import MODELS
from programs import PROGRAM_PEERS, PROGRAMS
from report import chart, milliseconds, print_head, print_row
from science_programs import SCIENCE
from training import LOSSES, TRAINERS, prepare_training
from workers import Options, least, prepare, prepare_model, race, start_all
from workloads import WORKLOADS, Workload

BATCHES = (1, 8)
PARTS: dict[str, Callable[[argparse.Namespace], object]] = {
    "grid": products.grid,
    "causal": products.causal,
    "loading": startup.models,
    "startup": startup.measure,
    "scaling": scaling.measure,
    **sizes.PARTS,
    "chat": chat.speed,
    "perplexity": chat.perplexity,
    **quantized.PARTS,
    **loops.PARTS,
    **science.PARTS,
}
GROUPS = {
    "kernels": list(WORKLOADS),
    "programs": list(PROGRAMS),
    "models": list(MODELS),
    "training": list(LOSSES),
}
# ONNX Runtime, OpenBLAS and MLX have no such switch.
AVX2 = {
    "LAZULI_MAX_CPU_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

Ratios = dict[str, float]


def print_times(name: str, times: dict[str, float], *more: str) -> float:
    """Returns the best peer's time over lazuli's."""
    ratio = min(t for engine, t in times.items() if engine != "lazuli") / times["lazuli"]
    print_row(name, *map(milliseconds, times.values()), f"{ratio:.2f}", *more)
    return ratio


def print_mean(ratios: Ratios) -> None:
    if large := [ratio for name, ratio in ratios.items() if name != "tiny_chain"]:
        print(f"\nGeometric mean of {len(large)}: {statistics.geometric_mean(large):.2f}")


def compare_workloads(works: list[Workload], peers: list[str], args: Options) -> Ratios:
    ratios: Ratios = {}
    if not works or not peers:
        return ratios
    print_head("In ms", "lazuli", *peers, "Best peer / lazuli", "Share of the limit")
    with ExitStack() as stack:
        workers = start_all(peers, args, stack)
        for work in works:
            expected = prepare(work, args.folder)
            times = least(workers, race(workers, f"load {work.name}", expected, args))
            share = workers[0].ask("ask floor") / times["lazuli"]
            ratios[work.name] = print_times(work.name, times, f"{share:.0%}")
    print_mean(ratios)
    return ratios


def compare_models(names: list[str], peers: list[str], args: Options) -> Ratios:
    """Each row has new processes, so that their peak memory is its own."""
    ratios: Ratios = {}
    if not names or not peers:
        return ratios
    peaks = (f"{engine}, MiB" for engine in ("lazuli", *peers))
    print_head("In ms", "lazuli", *peers, "Best peer / lazuli", *peaks)
    for name, batch in itertools.product(names, BATCHES):
        expected = prepare_model(MODELS[name], batch, args.folder)
        with ExitStack() as stack:
            workers = start_all(peers, args, stack)
            turns = race(workers, f"model {name}", expected, args, MODELS[name].tolerance)
            times = least(workers, turns)
            memory = least(workers, [worker.mebibytes("VmHWM") for worker in workers]).values()
        label = f"{name}, batch {batch}"
        ratios[label] = print_times(label, times, *(f"{peak:.0f}" for peak in memory))
    print_mean(ratios)
    return ratios


def compare_training(names: list[str], peers: list[str], args: Options) -> Ratios:
    ratios: Ratios = {}
    if not names or not peers:
        return ratios
    print_head("In ms", "lazuli", *peers, "Best peer / lazuli")
    with ExitStack() as stack:
        workers = start_all(peers, args, stack)
        for name in names:
            expected = prepare_training(LOSSES[name], args.folder)
            times = least(workers, race(workers, f"train {name}", expected, args))
            ratios[name] = print_times(name, times)
    return ratios


def parse_arguments() -> Options:
    parser = argparse.ArgumentParser(
        prog="./dev bench peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parts = [*GROUPS, "shapes", *PARTS]
    names = [*parts, *WORKLOADS, *PROGRAMS, *MODELS, *LOSSES, *LOOPS, *SCIENCE]
    parser.add_argument("--lazuli", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--chat", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--peers", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument(
        "--only", nargs="+", choices=names, default=parts, metavar="NAME", help=" ".join(names)
    )
    parser.add_argument("--seed", type=int, default=0, help="from which other shapes are drawn")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.1, help="the length of one turn")
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    parser.add_argument("--avx2", action="store_true", help="use no AVX-512, where it can be left")
    parser.add_argument("--chart", type=Path, help="draw the ratios there, as SVG")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    if any(name in args.only for name in LOOPS):
        args.only.append("loops")
    for part, works in science.GROUPS.items():
        if any(work.name in args.only for work in works):
            args.only.append(part)
    # XLA sizes its thread pool from the affinity mask, which the workers inherit.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    os.environ.update(AVX2 if args.avx2 else {})
    kernels, programs, models, losses = (
        [name for name in names if name in args.only or group in args.only]
        for group, names in GROUPS.items()
    )
    with ExitStack() as stack:
        args.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if args.busy:
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        if "shapes" in args.only:
            # Beside the names of workloads, it measures those alone.
            named = [name for name in (*WORKLOADS, *PROGRAMS) if name in args.only]
            large = [name for name in (*WORKLOADS, *PROGRAMS) if name != "tiny_chain"]
            many_shapes.measure(named or large, args)
        ratios = compare_workloads([WORKLOADS[name] for name in kernels], args.peers, args)
        peers = [peer for peer in args.peers if peer in PROGRAM_PEERS]
        ratios |= compare_workloads([PROGRAMS[name] for name in programs], peers, args)
        ratios |= compare_models(
            models, [peer for peer in args.peers if peer in MODEL_ENGINES], args
        )
        ratios |= compare_training(losses, [peer for peer in args.peers if peer in TRAINERS], args)
        if args.chart:
            args.chart.write_text(chart(ratios))
        for name, measure in PARTS.items():
            if name in args.only:
                measure(args)


if __name__ == "__main__":
    main()
