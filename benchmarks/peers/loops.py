"""Loops: ten programs, recurrent layers from ONNX, and what more steps cost."""

from __future__ import annotations

import math
import statistics
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from engines import ort_model
from loop_programs import LOOPS, numpy_call
from report import milliseconds, print_head, print_row
from workers import Options, Worker, check, least, settle, start, start_all, take_turns, write_model

PEERS = ["NumPy", "JAX", "Numba"]
RUNTIMES = ["ORT", "OpenVINO"]
STEPS = 500
LENGTHS = (37, 412, 120, 263, 58, 191, 340, 85, 476, 149)
# The kind, the layers, the directions, the inputs, the hidden size and the batch.
LAYERS = (
    ("LSTM", 2, 2, 128, 256, 1),
    ("LSTM", 2, 2, 64, 128, 8),
    ("LSTM", 1, 1, 40, 64, 1),
    ("GRU", 2, 2, 128, 256, 1),
    ("GRU", 1, 1, 256, 512, 4),
)


def print_mean(ratios: list[float]) -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean of {len(ratios)}: {mean:.2f}, least {min(ratios):.2f}")


def ratio_of(times: dict[str, float]) -> float:
    return min(t for engine, t in times.items() if engine != "lazuli") / times["lazuli"]


def programs(args: Options) -> None:
    print_head("In ms", "lazuli", *PEERS, "Best peer / lazuli", "lazuli's first call")
    ratios = []
    with ExitStack() as stack:
        workers = start_all(PEERS, args, stack)
        for name in [name for name in LOOPS if name in args.only] or LOOPS:
            arrays = LOOPS[name].make()
            for key, array in arrays.items():
                np.save(args.folder / f"{key}.npy", array)
            expected = list(numpy_call(LOOPS[name], arrays)())
            settle()
            firsts: dict[Worker, float] = {}
            for worker in workers:
                if math.isfinite(first := worker.ask(f"load {name}")):
                    check(worker.engine, expected, args.folder, 1e-7)
                    firsts[worker] = first
            times = least(list(firsts), take_turns(list(firsts), args))
            ratios.append(ratio_of(times))
            cells = (milliseconds(times[e]) if e in times else "" for e in ("lazuli", *PEERS))
            print_row(name, *cells, f"{ratios[-1]:.2f}", milliseconds(firsts[workers[0]]))
    print_mean(ratios)


def export(file: Path, kind: str, layers: int, directions: int, inputs: int, hidden: int) -> None:
    """As PyTorch writes it, with the batch first, and any batch size and length."""
    import torch

    torch.manual_seed(0)
    network = getattr(torch.nn, kind)(
        inputs, hidden, layers, batch_first=True, bidirectional=directions == 2
    )
    network.register_forward_hook(lambda _module, _inputs, result: result[0])
    warnings.filterwarnings("ignore", "Exporting a model to ONNX with a batch_size")
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 5, inputs),),
        file,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch", 1: "length"}},
        dynamo=False,
    )


def at_many_lengths(workers: list[Worker], args: Options) -> dict[str, float]:
    """The sum over the lengths, once each has been seen."""
    commands = [f"cut {length}" for length in LENGTHS]
    for worker in workers:
        worker.ask("any_length layer", *commands)
    table = [
        [sum(worker.ask_each(commands[-1:] + commands)[1:]) for worker in workers]
        for _ in range(args.rounds)
    ]
    return least(workers, [statistics.median(times) for times in zip(*table, strict=True)])


def first_result(args: Options, cache: str) -> float:
    with ExitStack() as stack:
        worker = start("lazuli", args, stack, LAZULI_CACHE_DIR=cache)
        settle()
        return worker.ask("model layer")


def recurrent(args: Options) -> None:
    head = ("lazuli", *RUNTIMES, "Best peer / lazuli")
    more = ("First result, lazuli", "With a warm disk cache", "ORT", "MiB, lazuli", "ORT")
    print_head("In ms", *head, *more, *(f"Ten lengths, {name}" for name in head))
    one, many = [], []
    for kind, layers, directions, features, hidden, batch in LAYERS:
        with ExitStack() as stack:
            file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "layer.onnx"
            export(file, kind, layers, directions, features, hidden)
            inputs = {
                "x": np.random.default_rng(0).standard_normal((batch, STEPS, features), np.float32)
            }
            write_model(file, inputs, args.folder)
            expected = list(ort_model("", str(file), inputs)())
            workers, loads = start_all(RUNTIMES, args, stack), []
            settle()
            for worker in workers:
                loads.append(worker.ask("model layer"))
                check(worker.engine, expected, args.folder, 1e-3)
            times, firsts = least(workers, take_turns(workers, args)), least(workers, loads)
            peaks = least(workers, [worker.mebibytes("VmHWM") for worker in workers])
            sums = at_many_lengths(workers, args)
            cache = stack.enter_context(tempfile.TemporaryDirectory())
            cold, warm = first_result(args, cache), first_result(args, cache)
        one.append(ratio_of(times))
        many.append(ratio_of(sums))
        print_row(
            f"{kind}, {layers} x {directions} x {hidden}, batch {batch}",
            *map(milliseconds, times.values()),
            f"{one[-1]:.2f}",
            *map(milliseconds, (cold, warm, firsts["ORT"])),
            *(f"{peaks[engine]:.0f}" for engine in ("lazuli", "ORT")),
            *map(milliseconds, sums.values()),
            f"{many[-1]:.2f}",
        )
    print_mean(one)
    print_mean(many)


def more_steps(args: Options) -> None:
    """Each figure is from a new process, with an empty cache of kernels."""
    print_head(
        "lazuli alone", "Steps", "Compile time, ms", "Peak of the buffers, KiB", "Resident, MiB"
    )
    for form in ("registers", "launches", "gradient"):
        for steps in (1000, 100000):
            with ExitStack() as stack:
                cache = stack.enter_context(tempfile.TemporaryDirectory())
                worker = start("lazuli", args, stack, LAZULI_CACHE_DIR=cache)
                compiling = milliseconds(worker.ask(f"steps {form}:{steps}"))
                peaks = worker.ask("ask peak") / 1024, worker.mebibytes("VmHWM")
                print_row(form, str(steps), compiling, *(f"{peak:.0f}" for peak in peaks))


PARTS = {"loops": programs, "recurrent": recurrent, "steps": more_steps}
