"""Scientific programs, lone FFTs and factorisations, and batches of tiny solves.

Each is written once, against a namespace `xp` that has an engine's own functions.
../science.cpp has the same for lazuli.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from engines import THREADS, Call
from workloads import Array, Arrays, Body, Maker, Namespace, Values, Workload

Results = tuple[Array, ...]
GRID = 500  # The sparse matrix is the Laplacian of a square grid.


def fluid(xp: Namespace, vorticity: Array) -> Results:
    n, dt = len(vorticity), 0.002
    kx, ky = xp.rfftfreq(n, 1 / n), xp.fftfreq(n, 1 / n)[:, None]
    k2 = kx * kx + ky * ky
    inverse, decay = 1 / xp.where(k2 == 0, 1.0, k2), xp.exp(-1e-3 * dt * k2)
    kept = 1.0 * ((3 * abs(kx) < n) & (3 * abs(ky) < n))

    def slope(w: Array) -> Array:
        psi = w * inverse
        u, v = xp.irfft2(1j * ky * psi), xp.irfft2(-1j * kx * psi)
        return -kept * xp.rfft2(u * xp.irfft2(1j * kx * w) + v * xp.irfft2(1j * ky * w))

    def step(w: Array) -> Array:
        return (w + dt * slope(w + dt / 2 * slope(w))) * decay

    return (xp.irfft2(xp.repeat(20, step, xp.rfft2(vorticity))),)


def gaussian_process(xp: Namespace, x: Array, y: Array, queries: Array) -> Results:
    def kernel(a: Array, b: Array) -> Array:
        return xp.exp(-0.5 * ((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T)))

    lower = xp.cholesky(kernel(x, x) + 0.1 * xp.eye(len(x)))
    v, z = xp.solve_lower(lower, kernel(x, queries)), xp.solve_lower(lower, y[:, None])[:, 0]
    return v.T @ z, 1 - (v * v).sum(0), 0.5 * (z * z).sum() + xp.log(lower.diagonal()).sum()


def pca(xp: Namespace, x: Array) -> Results:
    centred = x - x.mean(0)
    z = centred / xp.sqrt((centred * centred).mean(0))
    values, vectors = xp.eigh(z.T @ z / len(x))
    scores = z @ vectors[:, -10:]
    rest = z - scores @ vectors[:, -10:].T
    return (scores * scores / values[-10:]).sum(1), (rest * rest).sum(1)


def spectrogram(xp: Namespace, signal: Array, window: Array) -> Results:
    terms = xp.rfft(xp.frames(signal, len(window), 256) * window)
    return (10 * xp.log10(terms.real**2 + terms.imag**2 + 1e-3),)


def sparse_conjugate_gradients(
    xp: Namespace, data: Array, indices: Array, indptr: Array, b: Array
) -> Results:
    a = xp.csr(data, indices, indptr)

    def step(state: Results) -> Results:
        x, r, p, size = state
        q = a @ p
        rate = size / (p @ q)
        r = r - rate * q
        return x + rate * p, r, r + (after := r @ r) / size * p, after

    return (xp.repeat(30, step, (0 * b, b, b, b @ b))[0],)


def split_step(xp: Namespace, psi: Array) -> Results:
    dt, k = 0.001, xp.fftfreq(len(psi), 0.002)
    drift = xp.exp(-0.5j * dt * k * k)

    def step(psi: Array) -> Array:
        return xp.ifft(drift * xp.fft(psi * xp.exp(1j * dt * (psi.real**2 + psi.imag**2))))

    return (xp.repeat(100, step, psi),)


def deconvolution(xp: Namespace, image: Array, spread: Array) -> Results:
    blur = xp.rfft2(spread / spread.sum())
    back = blur.conj()

    def step(guess: Array) -> Array:
        ratio = image / xp.irfft2(xp.rfft2(guess) * blur)
        return guess * xp.irfft2(xp.rfft2(ratio) * back)

    return (xp.repeat(10, step, image),)


def logistic_regression(xp: Namespace, x: Array, y: Array) -> Results:
    def step(w: Array) -> Array:
        p = 1 / (1 + xp.exp(-(x @ w)))
        hessian = x.T @ (x * (p * (1 - p))[:, None]) + xp.eye(len(w))
        return w - xp.solve(hessian, x.T @ (p - y) + w)

    return (xp.repeat(6, step, 0 * x[0]),)


def _repeat(count: int, step: Callable[[Any], Any], state: Any) -> Any:
    for _ in range(count):
        state = step(state)
    return state


def _namespace(module: Any, transform: Callable[[str], Any], **own: Any) -> SimpleNamespace:
    same = {name: getattr(module, name) for name in ("exp", "log", "log10", "sqrt", "where", "eye")}
    same |= {name: transform(name) for name in ["fft", "ifft", "rfft", "ifft2", "rfft2", "irfft2"]}
    same |= {name: getattr(module.fft, name) for name in ("fftfreq", "rfftfreq")}
    same |= {name: getattr(module.linalg, name) for name in ("cholesky", "eigh", "solve")}
    return SimpleNamespace(**same | {"repeat": _repeat} | own)


def scipy_call(work: Workload, inputs: Arrays) -> Call:
    """NumPy, with SciPy where that has more or is faster. SciPy looks for no NaN."""
    from scipy import fft, linalg, sparse

    unchecked = {
        name: partial(getattr(linalg, name), check_finite=False)
        for name in ("cholesky", "lu", "qr", "svd", "eigh", "eig", "solve_triangular")
    }
    xp = _namespace(
        np,
        lambda name: partial(getattr(fft, name), workers=THREADS),
        **unchecked
        | {
            "cholesky": partial(unchecked["cholesky"], lower=True),
            "eigh": partial(unchecked["eigh"], driver="evd"),
        },
        solve_lower=partial(unchecked["solve_triangular"], lower=True),
        frames=lambda x, size, hop: np.lib.stride_tricks.sliding_window_view(x, size)[::hop],
        csr=lambda *parts: sparse.csr_array(parts, shape=(GRID**2, GRID**2)),
    )
    return partial(work.body, xp, **inputs)


def jax_call(work: Workload, inputs: Arrays) -> Call:
    import jax
    import jax.numpy as jnp
    from jax.experimental import sparse

    jax.config.update("jax_enable_x64", True)

    def frames(x: Array, size: int, hop: int) -> Array:
        starts = jnp.arange(0, len(x) - size + 1, hop)
        return jax.vmap(lambda start: jax.lax.dynamic_slice(x, (start,), (size,)))(starts)

    xp = _namespace(
        jnp,
        partial(getattr, jnp.fft),
        cholesky=partial(jnp.linalg.cholesky, symmetrize_input=False),
        repeat=lambda count, step, state: jax.lax.fori_loop(0, count, lambda _, x: step(x), state),
        solve_lower=partial(jax.scipy.linalg.solve_triangular, lower=True),
        frames=frames,
        csr=lambda *parts: sparse.BCSR(parts, shape=(GRID**2, GRID**2)),
    )
    function = jax.jit(partial(work.body, xp))
    arguments = {name: jnp.asarray(array) for name, array in inputs.items()}
    return lambda: jax.block_until_ready(function(**arguments))


def torch_call(work: Workload, inputs: Arrays) -> Call:
    """Eager, since torch.compile generates no code for complex numbers."""
    import warnings

    import torch

    torch.set_num_threads(THREADS)
    torch.set_default_dtype(torch.float64)
    warnings.filterwarnings("ignore", "Sparse")
    xp = _namespace(
        torch,
        partial(getattr, torch.fft),
        solve_lower=partial(torch.linalg.solve_triangular, upper=False),
        frames=lambda x, size, hop: x.unfold(0, size, hop),
        csr=lambda *parts: torch.sparse_csr_tensor(*parts[::-1], size=(GRID**2, GRID**2)),
    )
    return partial(work.body, xp, **{name: torch.tensor(array) for name, array in inputs.items()})


SCIENCE_ENGINES = {"SciPy": scipy_call, "JAX": jax_call, "PyTorch": torch_call}


def _normal(*shape: int) -> Maker:
    return Values(None, 1, shape, np.float64)


def _between(low: float, high: float, *shape: int) -> Maker:
    return Values(low, high, shape, np.float64)


def _complex(*shape: int) -> Maker:
    return lambda rng: rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def _dominant(*shape: int) -> Maker:
    return lambda rng: rng.standard_normal(shape) + 2 * shape[-1] * np.eye(shape[-1])


def _positive(size: int) -> Maker:
    return lambda rng: (a := rng.standard_normal((size, size))) @ a.T / size + np.eye(size)


def _laplacian(part: str) -> Maker:
    def make(_rng: np.random.Generator) -> np.ndarray:
        from scipy import sparse

        line = sparse.diags_array([-1.0, 2.01, -1.0], offsets=[-1, 0, 1], shape=(GRID, GRID))
        return np.asarray(getattr(sparse.kronsum(line, line, "csr"), part))

    return make


def _bump(*shape: int) -> Maker:
    down, across = (np.exp(-(np.fft.fftfreq(size, 1 / size) ** 2) / 18) for size in shape)
    return lambda _rng: np.outer(down, across)


def _program(body: Body, **inputs: Maker) -> Workload:
    return Workload(body.__name__, body, inputs)


def _lone(name: str, function: str, **inputs: Maker) -> Workload:
    def body(xp: Namespace, **arrays: Array) -> Results:
        found = getattr(xp, function)(*(arrays[key] for key in inputs))
        return found if isinstance(found, tuple) else (found,)

    return Workload(name, body, inputs)


MIXED = [
    _program(fluid, vorticity=_normal(256, 256)),
    _program(gaussian_process, x=_normal(1500, 4), y=_normal(1500), queries=_normal(500, 4)),
    _program(pca, x=_normal(50000, 100)),
    _program(spectrogram, signal=_normal(1 << 21), window=lambda _rng: np.hanning(1024)),
    _program(
        sparse_conjugate_gradients,
        **{part: _laplacian(part) for part in ("data", "indices", "indptr")},
        b=_normal(GRID**2),
    ),
    _program(split_step, psi=_complex(16384)),
    _program(deconvolution, image=_between(0.5, 1.5, 720, 1280), spread=_bump(720, 1280)),
    _program(logistic_regression, x=_normal(50000, 50), y=_between(0, 1, 50000)),
]
LONE = [
    _lone("fft", "fft", a=_complex(1 << 20)),
    _lone("fft_prime", "fft", a=_complex(500009)),
    _lone("rfft", "rfft", a=_normal(3000000)),
    _lone("rfft_rows", "rfft", a=_normal(4096, 1000)),
    _lone("ifft2", "ifft2", a=_complex(1024, 1024)),
    _lone("cholesky", "cholesky", a=_positive(2000)),
    _lone("lu", "lu", a=_normal(2000, 2000)),
    _lone("solve", "solve", a=_dominant(2000, 2000), b=_normal(2000)),
    _lone("qr", "qr", a=_normal(1500, 1500)),
    _lone("eigh", "eigh", a=_positive(1000)),
    _lone("svd", "svd", a=_normal(1000, 1000)),
    _lone("eig", "eig", a=_normal(500, 500)),
]
TINY = [
    _lone(f"solves_{n}x{n}", "solve", a=_dominant(100000, n, n), b=_normal(100000, n, 1))
    for n in (3, 6)
]
SCIENCE = {work.name: work for work in (*MIXED, *LONE, *TINY)}
