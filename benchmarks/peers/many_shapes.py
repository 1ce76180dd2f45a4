"""Times every kernel and program at its usual shape and at the drawn ones, and lists the worst."""

from __future__ import annotations

import math
import statistics
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from programs import PROGRAM_PEERS, PROGRAMS
from report import milliseconds, print_head, print_row
from shapes import Case, draw_cases
from workers import Options, Worker, error_of, least, prepare, settle, start_all, take_turns
from workloads import WORKLOADS

# The others would compute in float32.
FLOAT64_PEERS = (*PROGRAM_PEERS, "ORT")
TOLERANCES = {np.float32: 1e-3, np.float64: 1e-10}
# A peer that is this many times slower than the best in a first turn takes no more turns.
OUT_OF_THE_RACE = 2.0
# Those that do a few instructions for each element that they load.
STREAMING = (
    *("axpby_chain", "adam_step", "softmax", "layer_norm_residual", "column_variance"),
    *("jacobi_2d", "transpose_add", "reaction_diffusion", "sobel"),
)
WORST = 10


@dataclass(frozen=True)
class Result:
    case: Case
    microseconds: float
    peer: str
    ratio: float
    share: float

    def print(self) -> None:
        times = map(milliseconds, (self.microseconds, self.microseconds * self.ratio))
        print_row(self.case.label(), *times, self.peer, f"{self.ratio:.2f}", f"{self.share:.0%}")


def head(title: str) -> None:
    print_head(title, "lazuli", "Best peer", "Which", "Best peer / lazuli", "Share of the limit")


def contenders(case: Case, workers: list[Worker], args: Options) -> list[Worker]:
    """lazuli, and the peers that may be the best. One that is far from right does not count."""
    expected = prepare(case.work, args.folder, case.make())
    settle()
    firsts: dict[Worker, float] = {}
    for worker in workers:
        engine = worker.engine
        if engine != "lazuli" and (
            (case.work.name in PROGRAMS and engine not in PROGRAM_PEERS)
            or (case.dtype is np.float64 and engine not in FLOAT64_PEERS)
        ):
            continue
        if math.isinf(worker.ask(f"load {case.work.name}")):
            continue
        error = error_of(engine, expected, args.folder)
        if engine == "lazuli":
            if not error <= TOLERANCES[case.dtype]:
                raise SystemExit(f"lazuli is off by {error:.1e} on {case.label()}")
        elif error <= 100 * TOLERANCES[case.dtype]:
            firsts[worker] = worker.ask("time 0.02", "time 0.02")
    bar = OUT_OF_THE_RACE * min(firsts.values())
    return [workers[0], *(worker for worker, first in firsts.items() if first <= bar)]


def time_case(case: Case, workers: list[Worker], args: Options) -> Result:
    racing = contenders(case, workers, args)
    times = least(racing, take_turns(racing, args, share=0.4))
    ours = times.pop("lazuli")
    peer = min(times, key=times.__getitem__)
    return Result(case, ours, peer, times[peer] / ours, workers[0].ask("ask floor") / ours)


def cases_of(name: str, seed: int) -> list[Case]:
    work = (WORKLOADS | PROGRAMS)[name]
    arrays = work.make()
    usual = {key: array.shape for key, array in arrays.items()}
    dtype = next(iter(arrays.values())).dtype.type
    in_cache = sum(array.nbytes for array in arrays.values()) < 16 << 20
    return [Case(work, usual, dtype, in_cache), *draw_cases(work, seed)]


def summarize(results: list[Result]) -> None:
    head("The worst, in ms")
    for result in sorted(results, key=lambda result: result.ratio)[:WORST]:
        result.print()
    ratios = [result.ratio for result in results]
    print(
        f"\nOf {len(ratios)} cases: geometric mean {statistics.geometric_mean(ratios):.2f}, "
        f"median {statistics.median(ratios):.2f}, least {min(ratios):.2f}, "
        f"{sum(ratio < 0.9 for ratio in ratios)} under 0.9."
    )
    bound = [r for r in results if r.case.work.name in STREAMING and not r.case.in_cache]
    if shares := [result.share for result in bound]:
        print(
            f"Of {len(shares)} that memory bounds: median {statistics.median(shares):.0%} of the "
            f"limit, least {min(shares):.0%}, {sum(share < 0.8 for share in shares)} under 80%."
        )


def measure(names: list[str], args: Options) -> None:
    head(f"Shapes of seed {args.seed}, in ms")
    results = []
    with ExitStack() as stack:
        workers = start_all(args.peers, args, stack)
        for name in names:
            for case in cases_of(name, args.seed):
                results.append(time_case(case, workers, args))
                results[-1].print()
    summarize(results)
