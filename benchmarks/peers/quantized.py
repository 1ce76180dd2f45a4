"""Models as people deploy them: quantised, optimised or in float16.

Rounding makes a quantised model ill-conditioned, so an engine is judged by how far it is from the
float32 model. lazuli may be no more than half as far again as ONNX Runtime.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import decoder
import numpy as np
import variants
from engines import ort_session
from models import MODELS
from report import milliseconds, print_head, print_row
from workers import (
    TOKENS,
    Options,
    Worker,
    least,
    settle,
    start,
    start_all,
    take_turns,
    write_model,
)
from workloads import Arrays

WRITTEN_TOKENS = 160
TURN = 8
FARTHER = 1.5

ENCODERS = {
    "MiniLM, dynamic int8": ("minilm", variants.minilm_dynamic),
    "ResNet-50, static QDQ": ("resnet50", variants.resnet50_static),
}
DECODERS: dict[str, Callable[[], Path]] = {
    "SmolLM2, dynamic int8": variants.decoder_dynamic,
    "SmolLM2, 4 bits with int8 activations": partial(variants.decoder_in_four_bits, True),
    "SmolLM2, 4 bits with float32 activations": partial(variants.decoder_in_four_bits, False),
}


def _first_output(file: Path, inputs: Arrays) -> np.ndarray:
    return np.asarray(ort_session(str(file)).run(None, inputs)[0])


def _distance(worker: Worker, expected: np.ndarray, args: Options) -> float:
    settle()
    worker.ask("model any")
    got = np.load(args.folder / "output_0.npy")
    return float(np.linalg.norm(got - expected) / np.linalg.norm(expected))


def _load_and_check(
    workers: list[Worker], plain: Path, file: Path, inputs: Arrays, args: Options
) -> None:
    expected = _first_output(plain, inputs)
    write_model(file, inputs, args.folder)
    ours, theirs, *_ = (_distance(worker, expected, args) for worker in workers)
    settle()
    if not ours <= FARTHER * theirs:
        sys.exit(f"{file}: lazuli is off by {ours:.3f}, and ONNX Runtime by {theirs:.3f}")


def _print(name: str, workers: list[Worker], microseconds: list[float]) -> float:
    ours, theirs = least(workers, microseconds).values()
    peaks = least(workers, [worker.mebibytes("VmHWM") for worker in workers]).values()
    times = (milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}")
    print_row(name, *times, *(f"{peak:.0f}" for peak in peaks))
    return theirs / ours


def _generate(name: str, file: Path, args: Options) -> float:
    """Every token has a new length. The first of a turn has cold caches, and is not timed."""
    first_step = decoder.Generator(ort_session(str(file)), decoder.prompt()).feed()
    with ExitStack() as stack:
        _load_and_check(
            start_all(["ORT"], args, stack), decoder.onnx_file(), file, first_step, args
        )
    write_model(file, {"prompt": decoder.prompt()}, args.folder)
    with ExitStack() as stack:
        workers = start_all(["ORT"], args, stack)
        times: list[list[float]] = [[] for _ in workers]
        for worker in workers:
            worker.ask("decoder smollm2")
        for _ in range(WRITTEN_TOKENS // TURN):
            for worker, own in zip(workers, times, strict=True):
                own += worker.ask_each(["step keep"] * (TURN + 1))[1:]
        return _print(f"{name}, a token", workers, [statistics.mean(own) for own in times])


def quantized(args: Options) -> None:
    print_head("In ms", "lazuli", "ORT", "ORT / lazuli", "lazuli, MiB", "ORT, MiB")
    ratios = []
    for name, (plain, file) in ENCODERS.items():
        model = MODELS[plain]
        for batch in (1, 8):
            with ExitStack() as stack:
                workers = start_all(["ORT"], args, stack)
                inputs = model.inputs(model, batch, TOKENS)
                _load_and_check(workers, model.onnx_file(), file(), inputs, args)
                ratios.append(_print(f"{name}, batch {batch}", workers, take_turns(workers, args)))
    ratios += [_generate(name, file(), args) for name, file in DECODERS.items()]
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean of {len(ratios)}: {mean:.2f}, least {min(ratios):.2f}")


def converted(args: Options) -> None:
    """lazuli alone, on each form of one model."""
    print_head(
        "lazuli, in ms", "Plain", "Optimised", "Plain / optimised", "float16", "Plain / float16"
    )
    for name in ("minilm", "distilgpt2", "resnet50"):
        model = MODELS[name]
        inputs = model.inputs(model, 1, TOKENS)
        expected = _first_output(model.onnx_file(), inputs)
        forms = {
            model.onnx_file(): 1e-4,
            variants.optimized(name): 1e-3,
            variants.in_float16(name): 2e-2,
        }
        with ExitStack() as stack:
            workers = [start("lazuli", args, stack) for _ in forms]
            for worker, (file, tolerance) in zip(workers, forms.items(), strict=True):
                write_model(file, inputs, args.folder)
                if not (distance := _distance(worker, expected, args)) <= tolerance:
                    sys.exit(f"{file}: lazuli is off by {distance:.1e}")
            settle()
            plain, *others = take_turns(workers, args)
        cells = (cell for time in others for cell in (milliseconds(time), f"{plain / time:.2f}"))
        print_row(name, milliseconds(plain), *cells)


PARTS = {"quantized": quantized, "converted": converted}
