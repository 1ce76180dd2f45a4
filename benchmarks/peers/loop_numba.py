"""The programs of loop_programs.py as Numba runs them best: with loops over single numbers, and on
all threads where their work is independent. Numba has no gradient."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit, prange
from workloads import Array, Arrays, Workload

Results = tuple[Array, ...]
F = TypeVar("F", bound=Callable[..., Any])


def serial(function: F) -> F:
    return cast(F, njit(error_model="numpy")(function))


def parallel(function: F) -> F:
    return cast(F, njit(error_model="numpy", parallel=True)(function))


@serial
def _product(a: Array, b: Array, out: Array) -> None:
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


@serial
def kalman_filter(drift: Array, h: Array, readings: Array) -> Results:
    f = 0.9 * np.eye(6) + drift
    x, p, states = np.zeros((6, 1)), np.eye(6), np.empty((len(readings), 6))
    guess, square, error = np.empty((6, 1)), np.empty((6, 6)), np.empty((3, 1))
    ph, hp, gain = np.empty((6, 3)), np.empty((3, 6)), np.empty((6, 3))
    s, inverse = np.empty((3, 3)), np.empty((3, 3))
    for t in range(len(readings)):
        _product(f, x, guess)
        _product(f, p, square)
        _product(square, f.T, p)
        for i in range(6):
            p[i, i] += 0.01
        _product(p, h.T, ph)
        _product(h, ph, s)
        _product(h, guess, error)
        for i in range(3):
            s[i, i] += 0.25
            error[i, 0] = readings[t, i] - error[i, 0]
        for i in range(3):
            for j in range(3):
                inverse[i, j] = (
                    s[i - 2, j - 2] * s[i - 1, j - 1] - s[i - 2, j - 1] * s[i - 1, j - 2]
                )
        inverse /= s[0, 0] * inverse[0, 0] + s[0, 1] * inverse[0, 1] + s[0, 2] * inverse[0, 2]
        _product(ph, inverse, gain)
        _product(gain, error, x)
        _product(h, p, hp)
        _product(gain, hp, square)
        for i in range(6):
            states[t, i] = x[i, 0] = x[i, 0] + guess[i, 0]
            for j in range(6):
                p[i, j] -= square[i, j]
    return (states,)


@serial
def _bordered(u: Array) -> Array:
    whole = np.zeros((u.shape[0] + 2, u.shape[1] + 2))
    whole[1:-1, 1:-1] = u
    return whole


def conjugate_gradients(source: Array) -> Results:
    return (_solve(_bordered(source)),)


# Its sums may be taken in any order, so that they run on vectors.
@partial(njit, error_model="numpy", parallel=True, fastmath={"reassoc"})
def _solve(r: Array) -> Array:
    rows, columns = r.shape
    x, p, q = np.zeros_like(r), r.copy(), np.zeros_like(r)
    first = size = np.sum(r * r)
    while size > 1e-20 * first:
        curve = left = 0.0
        for i in prange(rows - 2):
            for j in range(columns - 2):
                around = p[i, j + 1] + p[i + 2, j + 1] + p[i + 1, j] + p[i + 1, j + 2]
                q[i + 1, j + 1] = 4.01 * p[i + 1, j + 1] - around
                curve += p[i + 1, j + 1] * q[i + 1, j + 1]
        length = size / curve
        for i in prange(rows):
            for j in range(columns):
                r[i, j] -= length * q[i, j]
                left += r[i, j] * r[i, j]
        turn, size = left / size, left
        for i in prange(rows):
            for j in range(columns):
                x[i, j] += length * p[i, j]
                p[i, j] = r[i, j] + turn * p[i, j]
    return x


@parallel
def _wave_step(u: Array, other: Array) -> None:
    for i in prange(u.shape[0] - 2):
        for j in range(u.shape[1] - 2):
            own, around = (
                u[i + 1, j + 1],
                u[i, j + 1] + u[i + 2, j + 1] + u[i + 1, j] + u[i + 1, j + 2],
            )
            other[i + 1, j + 1] = 2 * own - other[i + 1, j + 1] + 0.25 * (around - 4 * own)


@serial
def wave_equation(start: Array) -> Results:
    u, before = _bordered(start), _bordered(start)
    for _ in range(100):
        _wave_step(u, before)
        u, before = before, u
    return (u,)


@parallel
def monte_carlo(first: Array, second: Array) -> Results:
    steps, paths = first.shape
    dt, price, variance = 1 / 252, np.full(paths, 100.0), np.full(paths, 0.04)
    total, highest = np.zeros(paths), price.copy()
    for t in range(steps):
        for i in prange(paths):
            v = max(variance[i], 0.0)
            root = math.sqrt(v * dt)
            price[i] *= math.exp((0.03 - v / 2) * dt + root * first[t, i])
            variance[i] += 2 * dt * (0.04 - v) + 0.3 * root * (
                -0.6 * first[t, i] + 0.8 * second[t, i]
            )
            total[i] += price[i]
            highest[i] = max(highest[i], price[i])
    return total * dt, highest


@parallel
def mandelbrot(imaginary: Array, real: Array) -> Results:
    counts = np.empty((len(imaginary), len(real)), np.int64)
    for i in prange(len(imaginary)):
        for j in range(len(real)):
            x, y, count = real[j], imaginary[i], 0
            while x * x + y * y <= 4 and count < 200:
                x, y, count = x * x - y * y + real[j], 2 * x * y + imaginary[i], count + 1
            counts[i, j] = count
    return (counts,)


@parallel
def kepler(mean: Array, eccentricity: Array) -> Results:
    e = mean.copy()
    for _ in range(8):
        for i in prange(len(e)):
            miss = e[i] - eccentricity[i] * math.sin(e[i]) - mean[i]
            e[i] -= miss / (1 - eccentricity[i] * math.cos(e[i]))
    return (e,)


@serial
def tridiagonal(diagonal: Array, right: Array) -> Results:
    factors, x = np.empty_like(right), np.empty_like(right)
    c = d = below = 0.0
    for i in range(len(x)):
        pivot = diagonal[i] - c
        factors[i], x[i] = c, d = 1 / pivot, (right[i] + d) / pivot
    for i in range(len(x) - 1, -1, -1):
        x[i] = below = x[i] + factors[i] * below
    return (x,)


@serial
def five_bodies(position: Array, speed: Array, mass: Array) -> Results:
    p, v = position.copy(), speed.copy()
    for _ in range(50000):
        for i in range(len(p)):
            ax = ay = az = 0.0
            for j in range(len(p)):
                x, y, z = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
                r2 = x * x + y * y + z * z + 0.1
                pull = mass[j] / (r2 * math.sqrt(r2))
                ax, ay, az = ax + x * pull, ay + y * pull, az + z * pull
            v[i, 0], v[i, 1], v[i, 2] = (
                v[i, 0] + 1e-4 * ax,
                v[i, 1] + 1e-4 * ay,
                v[i, 2] + 1e-4 * az,
            )
        for i in range(len(p)):
            for k in range(3):
                p[i, k] += 1e-4 * v[i, k]
    return (p,)


@serial
def hidden_markov(moves: Array, likelihoods: Array) -> Results:
    moves = moves / moves.sum(1).reshape(-1, 1)
    belief, joint, logs = np.full(64, 1 / 64), np.empty(64), np.empty(len(likelihoods))
    for t in range(len(logs)):
        np.dot(belief, moves, joint)
        total = 0.0
        for i in range(len(joint)):
            joint[i] *= likelihoods[t, i]
            total += joint[i]
        for i in range(len(joint)):
            belief[i] = joint[i] / total
        logs[t] = math.log(total)
    return (logs,)


def numba_call(work: Workload, inputs: Arrays) -> Callable[[], Results]:
    if work.name not in globals():
        raise NotImplementedError
    return partial(globals()[work.name], **inputs)
