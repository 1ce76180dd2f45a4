"""Other shapes and types for each kernel and program, drawn from a seed.

A workload gets four. Between them they are thin, square and tall; and half of them each are inside
the cache, have sizes that are powers of two, and are in float64.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from workloads import Arrays, Shapes, Workload

KIB, MIB = 1 << 10, 1 << 20
IN_CACHE, BEYOND_CACHE = (256 * KIB, 2 * MIB), (16 * MIB, 48 * MIB)  # Bytes of the main array.
LONGEST_PATH = 1 << 18  # Of a price, which soon overflows float32 after that.


@dataclass(frozen=True)
class Draw:
    """The kind of one case, and the source of its sizes."""

    random: random.Random
    aspect: str  # A thin matrix has few rows, and a tall one has few columns.
    in_cache: bool
    is_round: bool
    dtype: type[np.floating]

    def between(self, low: float, high: float) -> float:
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def size(self, about: float, least: int = 2) -> int:
        """A power of two, or an odd number."""
        about = max(about, least)
        return 1 << round(math.log2(about)) if self.is_round else int(about) | 1

    def short(self, low: int = 2, high: int = 64) -> int:
        return self.size(self.between(low, high - 1), low)

    def elements(self) -> float:
        return self.between(*(IN_CACHE if self.in_cache else BEYOND_CACHE)) / self.dtype().itemsize

    def matrix(self, elements: float | None = None, least: int = 2) -> tuple[int, int]:
        elements = elements or self.elements()
        if self.aspect == "square":
            rows = self.size(math.sqrt(elements) * self.between(0.7, 1.4), least)
            return rows, self.size(elements / rows, least)
        short = self.short(least)
        long = self.size(elements / short, least)
        return (short, long) if self.aspect == "thin" else (long, short)


def alike(work: Workload, shape: tuple[int, ...]) -> Shapes:
    return dict.fromkeys(work.inputs, shape)


def layer_norm_residual(work: Workload, draw: Draw) -> Shapes:
    shape = draw.matrix(least=4)  # Rows of fewer elements magnify their rounding.
    return alike(work, shape) | dict.fromkeys(work.weights, shape[1:])


def pairs(work: Workload, draw: Draw) -> Shapes:
    """The main array is that of the differences, which NumPy stores."""
    features = draw.short()
    counts = draw.matrix(4 * draw.elements() / features)
    return {name: (count, features) for name, count in zip(work.inputs, counts, strict=True)}


def transpose_add(_work: Workload, draw: Draw) -> Shapes:
    shape = draw.matrix()
    return {"a": shape, "b": shape[::-1]}


def mlp(_work: Workload, draw: Draw) -> Shapes:
    width = draw.size(draw.between(*((64, 256) if draw.in_cache else (768, 1200))))
    if draw.aspect == "tall":
        width = draw.short(16)
    hidden = draw.size(4 * width)
    rows = {"thin": draw.short(), "square": width // 2, "tall": draw.elements() / hidden}
    return {
        "x": (draw.size(rows[draw.aspect]), width),
        "w1": (hidden, width),
        "b1": (hidden,),
        "w2": (width, hidden),
        "b2": (width,),
    }


def attention(_work: Workload, draw: Draw) -> Shapes:
    heads, features = draw.short(2, 16), draw.short(16)
    queries, keys = draw.matrix(draw.elements() / heads, least=8)
    return {n: (1, heads, queries if n == "q" else keys, features) for n in "qkv"}


def conv_block(work: Workload, draw: Draw) -> Shapes:
    images, channels = draw.short(2, 4), draw.short(8)
    pixels = draw.matrix(draw.elements() / (2 * images * channels), least=4)
    weights: Shapes = {
        name: (channels, 3, 3, channels) if name.startswith("kernel") else (channels,)
        for name in work.weights
    }
    return {"x": (images, *pixels, channels)} | weights


def n_body(_work: Workload, draw: Draw) -> Shapes:
    dimensions = draw.short(2, 8 if draw.aspect == "tall" else 4)
    bodies = draw.size(math.sqrt(4 * draw.elements() / dimensions))
    return {"position": (bodies, dimensions), "mass": (bodies,)}


def correlation(_work: Workload, draw: Draw) -> Shapes:
    """The result is square in the number of columns, so those stay few."""
    rows, columns = draw.matrix(least=4)
    few = min(columns, draw.size(draw.between(100, 700)))
    return {"x": (draw.size(rows * columns / few) if few < columns else rows, few)}


def logistic_gradient(_work: Workload, draw: Draw) -> Shapes:
    rows, columns = draw.matrix()
    return {"x": (rows, columns), "y": (rows,), "w": (columns,)}


def one_matrix(work: Workload, draw: Draw) -> Shapes:
    return alike(work, draw.matrix())


def asian_option(work: Workload, draw: Draw) -> Shapes:
    paths, steps = draw.matrix()
    if steps > LONGEST_PATH:
        paths, steps = draw.size(paths * steps / LONGEST_PATH), draw.size(LONGEST_PATH - 1)
    return alike(work, (paths, steps))


RULES: dict[str, Callable[[Workload, Draw], Shapes]] = {
    "layer_norm_residual": layer_norm_residual,
    "pairwise_distance": pairs,
    "jacobi_2d": lambda work, draw: alike(work, draw.matrix(least=4)),
    "transpose_add": transpose_add,
    "mlp": mlp,
    "attention": attention,
    "conv_block": conv_block,
    "n_body": n_body,
    "nearest_centre": pairs,
    "sobel": lambda work, draw: alike(work, (*draw.matrix(draw.elements() / 3, least=4), 3)),
    "correlation": correlation,
    "logistic_gradient": logistic_gradient,
    "asian_option": asian_option,
}


@dataclass(frozen=True)
class Case:
    work: Workload
    shapes: Shapes
    dtype: type[np.floating]
    in_cache: bool

    def label(self) -> str:
        distinct = dict.fromkeys(self.shapes[name] for name in self.work.inputs)
        sizes = " and ".join(" x ".join(map(str, shape)) for shape in list(distinct)[:2])
        return f"{self.work.name}, {sizes}, {self.dtype.__name__}"

    def make(self) -> Arrays:
        return self.work.make(self.shapes, self.dtype)


def draw_cases(work: Workload, seed: int) -> list[Case]:
    source = random.Random(f"{work.name} {seed}")
    aspects = ["thin", "square", "tall"]
    aspects.append(source.choice(aspects))
    halves = [source.sample([False, False, True, True], 4) for _ in range(3)]
    rule = RULES.get(work.name, one_matrix)
    cases = []
    for aspect, in_cache, is_round, is_wide in zip(aspects, *halves, strict=True):
        draw = Draw(source, aspect, in_cache, is_round, np.float64 if is_wide else np.float32)
        cases.append(Case(work, rule(work, draw), draw.dtype, in_cache))
    return cases
