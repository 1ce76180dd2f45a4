"""Work whose size changes with every call. Each figure is from the first pass over the sizes.

One call comes before the pass, for every engine, so that loading and packing weights is left out.
"""

from __future__ import annotations

import random
import statistics
import sys
from collections.abc import Iterator
from contextlib import ExitStack

import decoder
import numpy as np
import serving
from models import MODELS
from report import milliseconds, print_head, print_row
from workers import Options, Worker, check, least, start, start_all, write_model

LONGEST = 320
TURN = 8  # The sizes that an engine runs before the next has its turn.
REQUESTS = 800


class Pass:
    """Each engine's microseconds for each size, when it is new and when it is repeated."""

    def __init__(self, workers: list[Worker]) -> None:
        self.workers = workers
        self.new: list[list[float]] = []
        self.repeated: list[list[float]] = []
        self.resident: list[float] = []  # lazuli's, after each turn.

    def turns(self, pairs: list[tuple[str, str]]) -> Iterator[None]:
        """The first command of each pair has a new size, and the second repeats it.

        A turn ends after a new size. The next starts with that again, untimed, so that no figure
        pays for the caches that another engine has emptied.
        """
        commands = [command for pair in pairs for command in pair]
        answers = [[worker.ask(commands[0])] for worker in self.workers]
        for first in range(0, len(commands), 2 * TURN):
            for worker, own in zip(self.workers, answers, strict=True):
                own += worker.ask_each(commands[first : first + 2 * TURN + 1])[1:]
            self.resident.append(self.workers[0].mebibytes("VmRSS"))
            yield
        self.new, self.repeated = ([own[i::2] for own in answers] for i in (0, 1))

    def print(self, title: str) -> None:
        head = ("New, ms", "Repeated, ms", "New / repeated", "The median of that", "Peak MiB")
        print_head(title, *head)
        means = least(self.workers, [statistics.mean(times) for times in self.new])
        peaks = least(self.workers, [worker.mebibytes("VmHWM") for worker in self.workers])
        for worker, new, repeated in zip(self.workers, self.new, self.repeated, strict=True):
            if statistics.mean(new) != means[worker.engine]:
                continue
            times = (milliseconds(statistics.mean(each)) for each in (new, repeated))
            ratios = (sum(new) / sum(repeated), np.median(np.divide(new, repeated)))
            peak = f"{peaks[worker.engine]:.0f}"
            print_row(worker.engine, *times, *(f"{ratio:.3f}" for ratio in ratios), peak)
        ours, half = means.pop("lazuli"), self.resident[len(self.resident) // 2]
        print(
            f"\nBest peer / lazuli: {min(means.values()) / ours:.2f}. lazuli built "
            f"{self.workers[0].ask('ask plans'):.0f} plans, and had {half:.0f} MiB resident half "
            f"way and {self.resident[-1]:.0f} at the end."
        )


def lengths(args: Options) -> None:
    model = MODELS["minilm"]
    tokens = model.inputs(model, 1, LONGEST)
    whole = {name: np.resize(x, (1, LONGEST + 1)) for name, x in tokens.items()}
    write_model(model.onnx_file(), whole, args.folder)
    order = random.Random(args.seed).sample(range(1, LONGEST + 1), LONGEST)
    with ExitStack() as stack:
        times = Pass(start_all(["ORT", "OpenVINO"], args, stack))
        for worker in times.workers:
            worker.ask("any_length minilm")
        for _ in times.turns([(f"cut {n}", f"cut {n}") for n in order]):
            times.workers[1].ask("save 0")
            expected = [np.load(args.folder / "output_0.npy")]
            times.workers[0].ask("save 0")
            check("lazuli", expected, args.folder)
        times.print(f"MiniLM at lengths 1 to {LONGEST}")


def tokens(args: Options) -> None:
    write_model(decoder.onnx_file(), {"prompt": decoder.prompt()}, args.folder)
    with ExitStack() as stack:
        times = Pass(start_all(["ORT"], args, stack))
        for worker in times.workers:
            worker.ask("decoder smollm2")
        list(times.turns([("step drop", "step keep")] * LONGEST))
        written = []
        for worker in times.workers:
            worker.ask("save 0")
            written.append(np.load(args.folder / "output_0.npy"))
        if any(not np.array_equal(own, written[0]) for own in written):
            sys.exit("the engines wrote different tokens")
        times.print(f"SmolLM2-135M from ONNX, {LONGEST} tokens")
        print(f"All wrote the same {len(written[0])} tokens.")


def server(args: Options) -> None:
    """Each round has new processes, so that every length is new."""
    arrays = serving.make_arrays(REQUESTS, args.seed)
    np.savez(args.folder / "server.npz", allow_pickle=False, **arrays)
    rounds: dict[str, list[tuple[float, ...]]] = {"PyTorch": [], "lazuli": []}
    for _ in range(args.rounds):
        for engine, figures in rounds.items():
            with ExitStack() as stack:
                rate = REQUESTS / start(engine, args, stack).ask("serve all") * 1e6
            figures.append((rate, *np.percentile(np.load(args.folder / "times.npy"), [50, 99])))
            if engine == "PyTorch":
                expected = [np.load(args.folder / "output_0.npy")]
        check("lazuli", expected, args.folder)
    head = ("Requests a second", "Median, ms", "99th percentile, ms")
    print_head(f"A server with {serving.CLIENTS} threads", *head)
    medians = {engine: np.median(figures, 0) for engine, figures in rounds.items()}
    for engine, (rate, *times) in medians.items():
        print_row(engine, f"{rate:.0f}", *map(milliseconds, times))
    print(f"\nlazuli / PyTorch: {medians['lazuli'][0] / medians['PyTorch'][0]:.2f}")


PARTS = {"lengths": lengths, "tokens": tokens, "server": server}
