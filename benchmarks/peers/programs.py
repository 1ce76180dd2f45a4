"""Ten programs in the style of scientific and data code. ../programs.cpp has them for lazuli."""

from __future__ import annotations

import math

import numpy as np
from workloads import Array, Maker, Namespace, Values, Workload, normal, uniform

PROGRAM_PEERS = ("NumPy", "PyTorch", "torch.compile", "JAX")
Results = tuple[Array, ...]


def n_body(xp: Namespace, position: Array, mass: Array) -> Results:
    d = position[None] - position[:, None]
    r2 = xp.sum(d * d, 2) + 0.01
    pull = mass / (r2 * xp.sqrt(r2))
    return (xp.sum(d * pull[..., None], 1),)


def nearest_centre(xp: Namespace, points: Array, centres: Array) -> Results:
    d = points[:, None] - centres[None]
    return (xp.argmin(xp.sum(d * d, 2), 1),)


def pendulums(xp: Namespace, angle: Array, speed: Array) -> Results:
    for _ in range(10):
        speed = speed - 0.01 * (9.81 * xp.sin(angle) + 0.1 * speed)
        angle = angle + 0.01 * speed
    return angle, speed


def reaction_diffusion(xp: Namespace, u: Array, v: Array) -> Results:
    def laplacian(z: Array) -> Array:
        return xp.roll(z, 1, 0) + xp.roll(z, -1, 0) + xp.roll(z, 1, 1) + xp.roll(z, -1, 1) - 4 * z

    reaction = u * v * v
    return (
        u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u),
        v + 0.08 * laplacian(v) + reaction - 0.1 * v,
    )


def sobel(xp: Namespace, rgb: Array) -> Results:
    grey = 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return (xp.sqrt(gx * gx + gy * gy),)


def distillation_loss(xp: Namespace, student: Array, teacher: Array) -> Results:
    student, teacher = xp.log_softmax(student / 2), xp.log_softmax(teacher / 2)
    return (xp.sum(xp.exp(teacher) * (teacher - student), 1),)


def correlation(xp: Namespace, x: Array) -> Results:
    z = (x - xp.mean(x, 0)) / xp.sqrt(xp.var(x, 0))
    return (z.T @ z / x.shape[0],)


def logistic_gradient(xp: Namespace, x: Array, y: Array, w: Array) -> Results:
    error = 1 / (1 + xp.exp(-(x @ w))) - y
    return (x.T @ error / x.shape[0],)


def haversine(xp: Namespace, lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Results:
    radians = math.pi / 180
    start, end = lat1 * radians, lat2 * radians
    north, east = xp.sin((end - start) / 2), xp.sin((lon2 - lon1) * radians / 2)
    chord = north * north + xp.cos(start) * xp.cos(end) * east * east
    return (2 * 6371 * xp.arcsin(xp.sqrt(chord)),)


def asian_option(xp: Namespace, shocks: Array) -> Results:
    paths = 100 * xp.exp(xp.cumsum(0.0001 + 0.0126 * shocks, 1))
    return (xp.mean(paths, 1),)


_DEGREES: Maker = Values(-80, 80, (1000003,), np.float64)
PROGRAMS = {
    body.__name__: Workload(body.__name__, body, inputs)
    for body, inputs in (
        (n_body, {"position": normal(2000, 3), "mass": uniform(0.5, 2, 2000)}),
        (nearest_centre, {"points": normal(20000, 20), "centres": normal(50, 20)}),
        (pendulums, {"angle": normal(500000), "speed": normal(500000)}),
        (reaction_diffusion, {name: uniform(0, 1, 1000, 1000) for name in "uv"}),
        (sobel, {"rgb": uniform(0, 1, 1081, 1921, 3)}),
        (distillation_loss, {name: normal(128, 30522) for name in ("student", "teacher")}),
        (correlation, {"x": normal(20000, 150)}),
        (
            logistic_gradient,
            {"x": normal(100000, 60), "y": uniform(0, 1, 100000), "w": normal(60, scale=0.2)},
        ),
        (haversine, dict.fromkeys(("lat1", "lon1", "lat2", "lon2"), _DEGREES)),
        (asian_option, {"shocks": normal(10000, 252)}),
    )
}
