"""Training steps: a loss, its gradient and Adam. ../training.cpp has the same for lazuli.

A step returns the loss and Adam's first moments, which after one step are a tenth of the gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from engines import Call, jax_namespace, torch_namespace
from workloads import Array, Arrays, Maker, Namespace, Workload, normal, uniform

RATE = 1e-4


def _linear(number: int, outputs: int, inputs: int) -> dict[str, Maker]:
    weight = normal(outputs, inputs, scale=inputs**-0.5)
    return {f"w{number}": weight, f"b{number}": normal(outputs, scale=0.1)}


def _norm(number: int) -> dict[str, Maker]:
    return {f"gamma{number}": uniform(0.5, 1.5, 384), f"beta{number}": normal(384, scale=0.1)}


def _classes(rng: np.random.Generator) -> np.ndarray:
    return np.eye(10, dtype=np.float32)[rng.integers(10, size=256)]


def train_mlp(xp: Namespace, x: Array, target: Array, **w: Array) -> tuple[Array, ...]:
    x = xp.gelu(xp.linear(xp.gelu(xp.linear(x, w["w1"], w["b1"])), w["w2"], w["b2"]))
    return (-xp.mean(xp.sum(target * xp.log_softmax(xp.linear(x, w["w3"], w["b3"])), 1)),)


def train_transformer(xp: Namespace, x: Array, target: Array, **w: Array) -> tuple[Array, ...]:
    every = xp.linear(xp.layer_norm(x, w["gamma1"], w["beta1"]), w["w1"], w["b1"])
    q, k, v = xp.permute(every.reshape(8, 128, 3, 6, 64), (2, 0, 3, 1, 4))
    mixed = xp.permute(xp.attention(q, k, v, 64**-0.5), (0, 2, 1, 3)).reshape(x.shape)
    x = x + xp.linear(mixed, w["w2"], w["b2"])
    hidden = xp.gelu(xp.linear(xp.layer_norm(x, w["gamma2"], w["beta2"]), w["w3"], w["b3"]))
    error = x + xp.linear(hidden, w["w4"], w["b4"]) - target
    return (xp.mean(error * error),)


LOSSES = {
    "train_mlp": Workload(
        "train_mlp",
        train_mlp,
        {"x": normal(256, 784), "target": _classes},
        _linear(1, 1024, 784) | _linear(2, 1024, 1024) | _linear(3, 10, 1024),
    ),
    "train_transformer": Workload(
        "train_transformer",
        train_transformer,
        {"x": normal(8, 128, 384), "target": normal(8, 128, 384)},
        {**_norm(1), **_linear(1, 1152, 384), **_linear(2, 384, 384)}
        | {**_norm(2), **_linear(3, 1536, 384), **_linear(4, 384, 1536)},
    ),
}


def torch_trainer(work: Workload, inputs: Arrays, weights: Arrays, compiled: bool = True) -> Call:
    """Compiled forward and backward passes, and PyTorch's fused Adam."""
    import torch

    xp = torch_namespace()
    arguments = {name: torch.tensor(array) for name, array in inputs.items()}
    parameters = {name: torch.nn.Parameter(torch.tensor(a)) for name, a in weights.items()}
    adam = torch.optim.Adam(parameters.values(), RATE, fused=True)
    body = torch.compile(work.body, fullgraph=True, dynamic=False) if compiled else work.body

    def call() -> Sequence[Array]:
        adam.zero_grad()
        with torch.enable_grad():
            (loss,) = body(xp, **arguments, **parameters)
            loss.backward()
        adam.step()
        return [loss.detach(), *(adam.state[p]["exp_avg"] for p in parameters.values())]

    return call


def jax_trainer(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    """One compiled step, to which the state is donated."""
    import jax
    import jax.numpy as jnp

    xp = jax_namespace()

    def step(state: Any, arguments: Any) -> Any:
        w, m, v, time = state
        loss, g = jax.value_and_grad(lambda w: work.body(xp, **arguments, **w)[0])(w)
        time += 1
        rate, unbias = RATE / (1 - 0.9**time), jax.lax.rsqrt(1 - 0.999**time)
        m = {n: 0.9 * m[n] + 0.1 * g[n] for n in w}
        v = {n: 0.999 * v[n] + 0.001 * g[n] * g[n] for n in w}
        w = {n: w[n] - rate * m[n] / (jnp.sqrt(v[n]) * unbias + 1e-8) for n in w}
        return (w, m, v, time), loss

    function, arguments = jax.jit(step, donate_argnums=0), jax.device_put(inputs)
    zeros = {name: np.zeros_like(array) for name, array in weights.items()}
    state = jax.tree.map(jnp.array, (weights, zeros, zeros, np.float32(0)))

    def call() -> Sequence[Array]:
        nonlocal state
        state, loss = jax.block_until_ready(function(state, arguments))
        return [loss, *(state[1][name] for name in weights)]

    return call


def prepare_training(work: Workload, folder: Path) -> list[np.ndarray]:
    """Writes the arrays, and returns the first step's results from PyTorch in float64."""
    arrays = work.make()
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    inputs, weights = (
        {name: arrays[name].astype(np.float64) for name in names}
        for names in (work.inputs, work.weights)
    )
    return [x.numpy() for x in torch_trainer(work, inputs, weights, compiled=False)()]


TRAINERS: dict[str, Callable[[Workload, Arrays, Arrays], Call]] = {
    "torch.compile": torch_trainer,
    "JAX": jax_trainer,
}
