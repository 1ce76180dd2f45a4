"""Single products, on operands that may change between calls: a grid of matmuls beside three
libraries, and causal attention beside PyTorch."""

from __future__ import annotations

import ctypes
import itertools
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from engines import THREADS, Call
from report import milliseconds, print_head, print_row
from workers import Options, check, settle, start, take_turns
from workloads import Array

BLAS = {"MKL": "libmkl_rt.so.2", "OpenBLAS": "libopenblas.so.0"}
# Rows, depth and columns.
SHAPES = [
    *((rows, 1024, 1024) for rows in (1, 4, 16, 64, 256, 1024)),
    (4096, 512, 512),
    (1, 4096, 4096),
    (33, 65, 129),
    (501, 777, 333),
    (4096, 1000, 10),
    (64, 20000, 64),
]
LAYOUTS = ("nn", "nt", "tn")  # Whether each operand is stored as it is, or transposed.
HEADS, FEATURES = 8, 64
LENGTHS = (512, 1024, 2048, 4096, 8192)


def blas_call(engine: str, layout: str, a: Array, b: Array) -> Call:
    row_major, flags = 101, {"n": 111, "t": 112}
    library = ctypes.CDLL(str(Path(sys.prefix) / "lib" / BLAS[engine]))
    gemm, real = (
        (library.cblas_sgemm, ctypes.c_float)
        if a.dtype == np.float32
        else (library.cblas_dgemm, ctypes.c_double)
    )
    rows, depth = a.T.shape if layout[0] == "t" else a.shape
    c = np.empty((rows, b.size // depth), a.dtype)
    left, right, result = ((ctypes.c_void_p(x.ctypes.data), x.shape[1]) for x in (a, b, c))
    sizes = (row_major, flags[layout[0]], flags[layout[1]], *c.shape, depth)
    multiply = partial(gemm, *sizes, real(1), *left, *right, real(0), *result)

    def call(operands: Sequence[Array] = (a, b)) -> Sequence[Array]:  # It keeps them alive.
        multiply()
        return [c]

    return call


def causal_call(q: Array, k: Array, v: Array) -> Call:
    import torch

    torch.set_num_threads(THREADS)
    tensors = [torch.from_numpy(x) for x in (q, k, v)]
    return lambda: [torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True)]


def peer_call(engine: str, form: str, folder: Path) -> Call:
    """`form` is a layout, or "causal"."""
    operands = [np.load(folder / f"operand_{i}.npy") for i in range(3 if form == "causal" else 2)]
    return causal_call(*operands) if form == "causal" else blas_call(engine, form, *operands)


def _save(operands: Sequence[Array], folder: Path) -> None:
    for i, operand in enumerate(operands):
        np.save(folder / f"operand_{i}.npy", np.ascontiguousarray(operand))


def grid(args: Options) -> None:
    rng = np.random.default_rng(0)
    print_head("In ms", "lazuli", "oneDNN", *BLAS, "Best library / lazuli")
    ratios: dict[str, list[float]] = {"float32": [], "float64": []}
    with ExitStack() as stack:
        ours = start("lazuli", args, stack)
        onednn = start("lazuli", args, stack, LAZULI_PRODUCT_BACKEND="onednn")
        libraries = [start(engine, args, stack) for engine in BLAS]
        for dtype, (rows, depth, columns), layout in itertools.product(ratios, SHAPES, LAYOUTS):
            a, b = (rng.normal(size=s).astype(dtype) for s in ((rows, depth), (depth, columns)))
            _save([a.T if layout[0] == "t" else a, b.T if layout[1] == "t" else b], args.folder)
            expected = [a.astype(np.float64) @ b]
            settle()
            workers = [ours, *([onednn] if dtype == "float32" else []), *libraries]
            for worker in workers:
                worker.ask(f"product {layout}")
                check(worker.engine, expected, args.folder)
            times = take_turns(workers, args, share=0.2)
            ratios[dtype].append(min(times[1:]) / times[0])
            cells = [milliseconds(time) for time in times]
            cells[1:1] = [] if onednn in workers else [""]
            name = f"{dtype}, {rows} x {depth} x {columns}, {layout}"
            print_row(name, *cells, f"{ratios[dtype][-1]:.2f}")
    print()
    for dtype, all_ratios in ratios.items():
        mean = statistics.geometric_mean(all_ratios)
        print(f"{dtype}: geometric mean {mean:.2f}, least {min(all_ratios):.2f}")


def _causal_in_float64(q: Array, k: Array, v: Array) -> Array:
    import torch

    wide = (torch.from_numpy(x).double() for x in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*wide, is_causal=True).numpy()


def causal(args: Options) -> None:
    """Each row has new processes, so that their peak memory is its own."""
    rng = np.random.default_rng(0)
    print_head(
        "Tokens", "lazuli, ms", "PyTorch, ms", "PyTorch / lazuli", "lazuli, MiB", "PyTorch, MiB"
    )
    for length in LENGTHS:
        operands = [rng.normal(size=(1, HEADS, length, FEATURES)).astype("f") for _ in range(3)]
        _save(operands, args.folder)
        expected = [_causal_in_float64(*operands)]
        with ExitStack() as stack:
            workers = [start(engine, args, stack) for engine in ("lazuli", "PyTorch")]
            for worker in workers:
                worker.ask("product causal")
                check(worker.engine, expected, args.folder)
            memory = [f"{worker.mebibytes('VmHWM'):.0f}" for worker in workers]
            ours, theirs = take_turns(workers, args)
        print_row(
            f"{length:,}", milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}", *memory
        )
