"""Ten float64 programs that are loops, for NumPy and JAX. ../loops.cpp has them for lazuli.

`lax` has JAX's loops, or plain ones of the same form. loop_numba.py has the programs for Numba.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from workloads import Array, Arrays, Maker, Namespace, Values, Workload

Results = tuple[Array, ...]
State = Any


def kalman_filter(
    xp: Namespace, lax: Namespace, drift: Array, h: Array, readings: Array
) -> Results:
    unit, noise = xp.eye(6), 0.25 * xp.eye(3)
    f = 0.9 * unit + drift

    def step(state: State, z: Array) -> tuple[State, Results]:
        x, p = f @ state[0], f @ state[1] @ f.T + 0.01 * unit
        ph = p @ h.T
        gain = ph @ lax.inverse(h @ ph + noise)
        x = x + gain @ (z[0] - h @ x)
        return (x, p - gain @ (h @ p)), (x,)

    return tuple(lax.scan(step, (xp.zeros(6), unit), (readings,))[1])


def runge_kutta_gradient(
    _xp: Namespace, lax: Namespace, damping: Array, x: Array, v: Array
) -> Results:
    def energies(rate: Array) -> Array:
        def slope(x: Array, v: Array) -> Array:
            return rate * (1 - x * x) * v - x

        def step(_i: Array, state: State) -> State:
            (x, v), dt = state, 0.01
            v2 = v + dt / 2 * (a1 := slope(x, v))
            v3 = v + dt / 2 * (a2 := slope(x + dt / 2 * v, v2))
            v4 = v + dt * (a3 := slope(x + dt / 2 * v2, v3))
            a4 = slope(x + dt * v3, v4)
            return x + dt / 6 * (v + 2 * v2 + 2 * v3 + v4), v + dt / 6 * (a1 + 2 * a2 + 2 * a3 + a4)

        place, speed = lax.fori_loop(0, 1000, step, (x, v))
        return place * place + speed * speed

    return (lax.slopes(energies, damping),)


def _neighbours(u: Array) -> Array:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]


def conjugate_gradients(xp: Namespace, lax: Namespace, source: Array) -> Results:
    def step(state: State) -> State:
        x, r, p, size = state
        q = xp.pad(4.01 * p[1:-1, 1:-1] - _neighbours(p), 1)
        length = size / xp.vdot(p, q)
        r = r - length * q
        left = xp.vdot(r, r)
        return x + length * p, r, r + left / size * p, left

    b = xp.pad(source, 1)
    first = xp.vdot(b, b)
    return (lax.while_loop(lambda s: s[3] > 1e-20 * first, step, (0 * b, b, b, first))[0],)


def wave_equation(xp: Namespace, lax: Namespace, start: Array) -> Results:
    def step(_i: Array, state: State) -> State:
        u, before = state
        inner = u[1:-1, 1:-1]
        return xp.pad(2 * inner - before[1:-1, 1:-1] + 0.25 * (_neighbours(u) - 4 * inner), 1), u

    return (lax.fori_loop(0, 100, step, (xp.pad(start, 1),) * 2)[0],)


def monte_carlo(xp: Namespace, lax: Namespace, first: Array, second: Array) -> Results:
    dt = 1 / 252

    def step(state: State, shocks: State) -> tuple[State, Results]:
        price, variance, total, highest = state
        v = xp.maximum(variance, 0)
        root = xp.sqrt(v * dt)
        price = price * xp.exp((0.03 - v / 2) * dt + root * shocks[0])
        variance = (
            variance + 2 * dt * (0.04 - v) + 0.3 * root * (-0.6 * shocks[0] + 0.8 * shocks[1])
        )
        return (price, variance, total + price, xp.maximum(highest, price)), ()

    one = xp.ones(first.shape[1])
    last = lax.scan(step, (100 * one, 0.04 * one, 0 * one, 100 * one), (first, second))[0]
    return last[2] * dt, last[3]


def mandelbrot(xp: Namespace, lax: Namespace, imaginary: Array, real: Array) -> Results:
    real, imaginary = xp.broadcast_arrays(real, imaginary[:, None])

    def step(_i: Array, state: State) -> State:
        x, y, count = state
        inside = x * x + y * y <= 4
        moved = (
            xp.where(inside, x * x - y * y + real, x),
            xp.where(inside, 2 * x * y + imaginary, y),
        )
        return *moved, count + inside

    return (lax.fori_loop(0, 200, step, (real, imaginary, xp.zeros(real.shape, xp.int64)))[2],)


def kepler(xp: Namespace, lax: Namespace, mean: Array, eccentricity: Array) -> Results:
    def step(_i: Array, e: Array) -> Array:
        return e - (e - eccentricity * xp.sin(e) - mean) / (1 - eccentricity * xp.cos(e))

    return (lax.fori_loop(0, 8, step, mean),)


def tridiagonal(_xp: Namespace, lax: Namespace, diagonal: Array, right: Array) -> Results:
    def eliminate(above: State, row: State) -> tuple[State, Results]:
        pivot = row[0] - above[0]
        both = 1 / pivot, (row[1] + above[1]) / pivot
        return both, both

    def substitute(below: Array, row: State) -> tuple[State, Results]:
        x = row[1] + row[0] * below
        return x, (x,)

    c, d = lax.scan(eliminate, (0.0, 0.0), (diagonal, right))[1]
    return (lax.scan(substitute, 0.0, (c[::-1], d[::-1]))[1][0][::-1],)


def five_bodies(
    xp: Namespace, lax: Namespace, position: Array, speed: Array, mass: Array
) -> Results:
    def step(_i: Array, state: State) -> State:
        d = state[0][None] - state[0][:, None]
        r2 = (d * d).sum(2) + 0.1
        moving = state[1] + 1e-4 * (d * (mass / (r2 * xp.sqrt(r2)))[..., None]).sum(1)
        return state[0] + 1e-4 * moving, moving

    return (lax.fori_loop(0, 50000, step, (position, speed))[0],)


def hidden_markov(xp: Namespace, lax: Namespace, moves: Array, likelihoods: Array) -> Results:
    moves = moves / moves.sum(1, keepdims=True)

    def step(belief: Array, row: State) -> tuple[State, Results]:
        joint = belief @ moves * row[0]
        total = joint.sum()
        return joint / total, (xp.log(total),)

    return tuple(lax.scan(step, xp.full(64, 1 / 64), (likelihoods,))[1])


def _scan(step: Callable[..., Any], state: State, xs: Results) -> tuple[State, Results]:
    rows = []
    for x in zip(*xs, strict=True):
        state, row = step(state, x)
        rows.append(row)
    return state, tuple(np.array(column) for column in zip(*rows, strict=True))


def _fori_loop(lower: int, upper: int, step: Callable[..., State], state: State) -> State:
    for i in range(lower, upper):
        state = step(i, state)
    return state


def _while_loop(goes_on: Callable[..., Any], step: Callable[..., State], state: State) -> State:
    while goes_on(state):
        state = step(state)
    return state


def numpy_call(work: Workload, inputs: Arrays) -> Callable[[], Results]:
    """NumPy has no gradient, but each element's own derivative comes from a complex step."""
    lax = SimpleNamespace(
        scan=_scan,
        fori_loop=_fori_loop,
        while_loop=_while_loop,
        inverse=np.linalg.inv,
        slopes=lambda function, x: function(x + 1e-30j).imag * 1e30,
    )
    return partial(work.body, np, lax, **inputs)


def jax_call(work: Workload, inputs: Arrays) -> Callable[[], Results]:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def inverse(s: Array) -> Array:
        cofactors = jnp.cross(jnp.roll(s, 2, 0), jnp.roll(s, 1, 0))
        return cofactors / (s[0] @ cofactors[0])

    lax = SimpleNamespace(
        scan=jax.lax.scan,
        fori_loop=jax.lax.fori_loop,
        while_loop=jax.lax.while_loop,
        inverse=inverse,
        slopes=lambda function, x: jax.grad(lambda y: function(y).sum())(x),
    )
    arguments = jax.block_until_ready(jax.device_put(inputs))
    function = jax.jit(partial(work.body, jnp, lax))
    return lambda: tuple(jax.block_until_ready(function(**arguments)))


def _between(low: float, high: float, *shape: int) -> Maker:
    return Values(low, high, shape, np.float64)


def _normal(*shape: int) -> Maker:
    return Values(None, 1, shape, np.float64)


def _grid(low: float, high: float, count: int) -> Maker:
    return lambda _rng: np.linspace(low, high, count)


_INPUTS: list[tuple[Callable[..., Results], dict[str, Maker]]] = [
    (
        kalman_filter,
        {"drift": _between(-0.02, 0.02, 6, 6), "h": _normal(3, 6), "readings": _normal(10000, 3)},
    ),
    (
        runge_kutta_gradient,
        {"damping": _between(0.5, 1.5, 256), "x": _normal(256), "v": _normal(256)},
    ),
    (conjugate_gradients, {"source": _normal(300, 300)}),
    (wave_equation, {"start": _normal(1000, 1000)}),
    (monte_carlo, dict.fromkeys(("first", "second"), _normal(252, 10000))),
    (mandelbrot, {"imaginary": _grid(-1, 1, 600), "real": _grid(-2, 0.6, 800)}),
    (kepler, {"mean": _between(0, 3, 200000), "eccentricity": _between(0, 0.6, 200000)}),
    (tridiagonal, {"diagonal": _between(2.5, 4, 500000), "right": _normal(500000)}),
    (five_bodies, {"position": _normal(5, 3), "speed": _normal(5, 3), "mass": _between(0.5, 1, 5)}),
    (hidden_markov, {"moves": _between(0, 1, 64, 64), "likelihoods": _between(0, 1, 10000, 64)}),
]
LOOPS = {body.__name__: Workload(body.__name__, body, inputs) for body, inputs in _INPUTS}
