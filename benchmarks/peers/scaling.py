"""How lazuli's time follows the size of its inputs and the number of its threads."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np
from report import milliseconds, print_head, print_row
from workers import Options, check, prepare, race, start, take_turns
from workloads import WORKLOADS

GROWN = ("gelu_tanh", "softmax", "column_variance", "mlp", "attention", "conv_block")
COMPUTE_BOUND = ("black_scholes", "mlp", "attention", "conv_block")


def sizes(args: Options) -> None:
    print_head("Ten times the input", "Times the time", "Times the peak memory")
    for name in GROWN:
        work = WORKLOADS[name]
        with ExitStack() as stack:
            workers = [start("lazuli", args, stack) for _ in range(2)]
            for worker, factor in zip(workers, (1, 10), strict=True):
                arrays = work.make()
                arrays |= {key: np.concatenate([arrays[key]] * factor) for key in work.inputs}
                expected = prepare(work, args.folder, arrays)
                worker.ask(f"load {name}")
                check(worker.engine, expected, args.folder)
            small, large = take_turns(workers, args)
            growth = workers[1].ask("ask peak") / workers[0].ask("ask peak")
        print_row(name, f"{large / small:.1f}", f"{growth:.1f}")


def threads(args: Options) -> None:
    print_head("Threads, in ms", "One", "Two", "One / two")
    with ExitStack() as stack:
        workers = [start("lazuli", args, stack, LAZULI_THREADS=count) for count in "12"]
        for name in COMPUTE_BOUND:
            one, two = race(workers, f"load {name}", prepare(WORKLOADS[name], args.folder), args)
            print_row(name, milliseconds(one), milliseconds(two), f"{one / two:.2f}")


def small_calls(args: Options) -> None:
    expected = prepare(WORKLOADS["tiny_chain"], args.folder)
    with ExitStack() as stack:
        workers = [start(engine, args, stack) for engine in ("lazuli", "lazuli", "NumPy")]
        for worker, command in zip(workers, ("load", "record", "load"), strict=True):
            worker.ask(f"{command} tiny_chain")
            check(worker.engine, expected, args.folder)
        compiled, afresh, numpy = take_turns(workers, args)
    print(
        f"\ntiny_chain takes {compiled:.2f} us compiled, {afresh:.2f} us recorded afresh, "
        f"and {numpy:.2f} us in NumPy."
    )


def measure(args: Options) -> None:
    sizes(args)
    threads(args)
    small_calls(args)
