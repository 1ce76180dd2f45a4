"""The benchmark workloads, each written once against an array namespace `xp`.

Arrays need only arithmetic operators, slicing and `None` indexing; all else
goes through `xp`, so that every engine can use its native operation.
../workloads.cpp has the same workloads for lazuli.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

Array = Any  # An array of the engine under test.
Namespace = Any  # See engines.py for the operations.
Arrays = dict[str, np.ndarray]
Maker = Callable[[np.random.Generator], np.ndarray]
Shapes = dict[str, tuple[int, ...]]
Body = Callable[..., tuple[Array, ...]]

M = 1 << 20
EPS = 1e-5


@dataclass(frozen=True)
class Values:
    """Makes a random array: normal with the scale `high` if there is no `low`, or else uniform."""

    low: float | None
    high: float
    shape: tuple[int, ...]
    dtype: type[np.floating] = np.float32

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        if self.low is None:
            return (rng.standard_normal(self.shape) * self.high).astype(self.dtype)
        return rng.uniform(self.low, self.high, self.shape).astype(self.dtype)


@dataclass(frozen=True)
class Workload:
    name: str
    body: Body
    inputs: dict[str, Maker]
    weights: dict[str, Maker] = field(default_factory=dict)  # Constants to the engine.

    def make(self, shapes: Shapes | None = None, dtype: type[np.floating] = np.float32) -> Arrays:
        """The inputs and the weights, the same on every call. `dtype` goes with `shapes`."""
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        makers = self.inputs | self.weights
        for name, shape in (shapes or {}).items():
            makers[name] = replace(cast(Values, makers[name]), shape=shape, dtype=dtype)
        return {name: make(rng) for name, make in makers.items()}


WORKLOADS: dict[str, Workload] = {}


def workload(inputs: dict[str, Maker], **options: Any) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        WORKLOADS[body.__name__] = Workload(body.__name__, body, inputs, **options)
        return body

    return register


def normal(*shape: int, scale: float = 1.0) -> Maker:
    return Values(None, scale, shape)


def uniform(low: float, high: float, *shape: int) -> Maker:
    return Values(low, high, shape)


@workload({name: normal(16 * M) for name in "xyz"})
def axpby_chain(xp: Namespace, x: Array, y: Array, z: Array) -> tuple[Array, ...]:
    return ((1.5 * x + 0.75 * y) * z + 0.25,)


@workload({"x": normal(4 * M)})
def gelu_tanh(xp: Namespace, x: Array) -> tuple[Array, ...]:
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    return (0.5 * x * (1.0 + xp.tanh(inner)),)


@workload(
    {
        "spot": uniform(5, 30, 4 * M),
        "strike": uniform(1, 100, 4 * M),
        "years": uniform(0.25, 10, 4 * M),
    }
)
def black_scholes(xp: Namespace, spot: Array, strike: Array, years: Array) -> tuple[Array, ...]:
    rate, volatility = 0.02, 0.30
    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    d2 = d1 - spread
    n1 = 0.5 + 0.5 * xp.erf(d1 * math.sqrt(0.5))
    n2 = 0.5 + 0.5 * xp.erf(d2 * math.sqrt(0.5))
    discounted = strike * xp.exp(-rate * years)
    return spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1)


@workload(
    {
        "p": normal(4 * M),
        "g": normal(4 * M, scale=0.1),
        "m": normal(4 * M, scale=0.1),
        "v": uniform(1e-4, 1e-2, 4 * M),
    }
)
def adam_step(xp: Namespace, p: Array, g: Array, m: Array, v: Array) -> tuple[Array, ...]:
    rate, b1, b2, step = 1e-3, 0.9, 0.999, 10
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    update = (m / (1 - b1**step)) / (xp.sqrt(v / (1 - b2**step)) + 1e-8)
    return p - rate * update, m, v


@workload({"x": normal(4096, 1024)})
def softmax(xp: Namespace, x: Array) -> tuple[Array, ...]:
    return (xp.softmax(x),)


@workload(
    {"x": normal(4096, 768), "residual": normal(4096, 768)},
    weights={"gamma": uniform(0.5, 1.5, 768), "beta": normal(768, scale=0.1)},
)
def layer_norm_residual(
    xp: Namespace, x: Array, residual: Array, gamma: Array, beta: Array
) -> tuple[Array, ...]:
    return (xp.layer_norm(x + residual, gamma, beta),)


@workload({"x": uniform(1, 3, 8192, 1024)})
def column_variance(xp: Namespace, x: Array) -> tuple[Array, ...]:
    return (xp.var(x, 0),)


@workload({"a": normal(2048, 3), "b": normal(2048, 3)})
def pairwise_distance(xp: Namespace, a: Array, b: Array) -> tuple[Array, ...]:
    d = a[:, None, :] - b[None, :, :]
    return (xp.sqrt(xp.sum(d * d, 2)),)


@workload({"u": normal(2048, 2048)})
def jacobi_2d(xp: Namespace, u: Array) -> tuple[Array, ...]:
    return (0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]),)


@workload({"a": normal(2048, 2048), "b": normal(2048, 2048)})
def transpose_add(xp: Namespace, a: Array, b: Array) -> tuple[Array, ...]:
    return (xp.contiguous(a + xp.permute(b, (1, 0))),)


@workload(
    {"x": normal(256, 768)},
    weights={
        "w1": normal(3072, 768, scale=768**-0.5),
        "b1": normal(3072, scale=0.1),
        "w2": normal(768, 3072, scale=3072**-0.5),
        "b2": normal(768, scale=0.1),
    },
)
def mlp(xp: Namespace, x: Array, w1: Array, b1: Array, w2: Array, b2: Array) -> tuple[Array, ...]:
    return (xp.linear(xp.gelu(xp.linear(x, w1, b1)), w2, b2) + x,)


@workload({name: normal(4, 12, 256, 64) for name in "qkv"})
def attention(xp: Namespace, q: Array, k: Array, v: Array) -> tuple[Array, ...]:
    return (xp.attention(q, k, v, 64**-0.5),)


def _layer(number: int) -> dict[str, Maker]:
    """Its kernel is (outputs, rows, columns, inputs)."""
    return {
        f"kernel{number}": normal(64, 3, 3, 64, scale=1 / 24),
        f"mean{number}": normal(64, scale=0.1),
        f"variance{number}": uniform(0.5, 1.5, 64),
        f"gamma{number}": uniform(0.5, 1.5, 64),
        f"beta{number}": normal(64, scale=0.1),
    }


_LAYERS = (_layer(1), _layer(2))


@workload({"x": normal(8, 56, 56, 64)}, weights=_LAYERS[0] | _LAYERS[1])
def conv_block(xp: Namespace, x: Array, **weights: Array) -> tuple[Array, ...]:
    def layer(y: Array, number: int) -> Array:
        kernel, *norm = (weights[name] for name in _LAYERS[number])
        return xp.batch_norm(xp.conv3x3(y, kernel), *norm)

    return (xp.relu(layer(xp.relu(layer(x, 0)), 1) + x),)


@workload({"x": normal(64), "y": normal(64)})
def tiny_chain(xp: Namespace, x: Array, y: Array) -> tuple[Array, ...]:
    t = xp.tanh((x * y + 0.5) * x - y)
    return (xp.sqrt(t * t + 1.0) * y + x,)
