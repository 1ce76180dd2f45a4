"""A small transformer that several threads call at once. ../serving.cpp has the same for lazuli."""

from __future__ import annotations

import threading
import time
from pathlib import Path

import numpy as np
from engines import torch_namespace
from workloads import Array, Arrays, Namespace

CLIENTS = 8
LAYERS, WIDTH, HEADS, LONGEST = 4, 256, 4, 256
SHAPES = [(3 * WIDTH, WIDTH), (WIDTH, WIDTH), (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]


def make_arrays(requests: int, seed: int) -> Arrays:
    """Each request is the first tokens of x, up to its length."""
    rng = np.random.default_rng(seed)
    arrays = {"x": rng.normal(size=(LONGEST, WIDTH))}
    for i, shape in enumerate(SHAPES * LAYERS):
        arrays[f"w{i}"] = rng.normal(size=shape) * shape[1] ** -0.5
        arrays[f"b{i}"] = rng.normal(size=shape[0]) * 0.1
    narrow = {name: array.astype(np.float32) for name, array in arrays.items()}
    return narrow | {"lengths": rng.integers(1, LONGEST + 1, requests)}


def encode(xp: Namespace, x: Array, w: Arrays) -> Array:
    def linear(x: Array, number: int) -> Array:
        return xp.linear(x, w[f"w{number}"], w[f"b{number}"])

    def norm(x: Array) -> Array:
        return xp.layer_norm(x, w["ones"], w["zeros"])

    for first in range(0, 4 * LAYERS, 4):
        q, k, v = xp.permute(linear(norm(x), first).reshape(1, -1, 3, HEADS, 64), (2, 0, 3, 1, 4))
        mixed = xp.permute(xp.attention(q, k, v, 64**-0.5), (0, 2, 1, 3)).reshape(x.shape)
        x = x + linear(mixed, first + 1)
        x = x + linear(xp.gelu(linear(norm(x), first + 2)), first + 3)
    return xp.mean(x, 0)


def serve(folder: Path) -> float:
    """Writes each request's result and its microseconds, and returns those of all together."""
    import torch

    xp = torch_namespace()
    w = {name: torch.tensor(array) for name, array in np.load(folder / "server.npz").items()}
    w |= {"ones": torch.ones(WIDTH), "zeros": torch.zeros(WIDTH)}
    lengths = w["lengths"].tolist()
    results, times = np.zeros((len(lengths), WIDTH), np.float32), np.zeros(len(lengths))
    encode(xp, w["x"], w)

    def client(first: int) -> None:
        with torch.inference_mode():
            for i in range(first, len(lengths), CLIENTS):
                start = time.perf_counter()
                results[i] = encode(xp, w["x"][: lengths[i]], w)
                times[i] = (time.perf_counter() - start) * 1e6

    threads = [threading.Thread(target=client, args=(i,)) for i in range(CLIENTS)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    microseconds = (time.perf_counter() - start) * 1e6
    np.save(folder / "output_0.npy", results)
    np.save(folder / "times.npy", times)
    return microseconds
