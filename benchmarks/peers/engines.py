"""One adapter for each peer, with its native operations. Each imports only its own library."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from models import Model
from workloads import EPS, Array, Arrays, Workload

THREADS = 2
Call = Callable[[], Sequence[Array]]


def _namespace(module: Any, **operations: Any) -> SimpleNamespace:
    same = {name: getattr(module, name) for name in ("exp", "log", "sqrt", "tanh", "sum")}
    return SimpleNamespace(**same, **operations)


def numpy_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    from scipy.special import erf

    def softmax(x: Array) -> Array:
        e = np.exp(x - x.max(-1, keepdims=True))
        return np.divide(e, e.sum(-1, keepdims=True), out=e)

    def layer_norm(x: Array, gamma: Array, beta: Array) -> Array:
        d = x - x.mean(-1, keepdims=True)
        return d / np.sqrt((d * d).mean(-1, keepdims=True) + EPS) * gamma + beta

    xp = _namespace(
        np,
        erf=erf,
        var=np.var,
        permute=np.transpose,
        contiguous=np.ascontiguousarray,
        gelu=lambda x: 0.5 * x * (1 + erf(x * math.sqrt(0.5))),
        softmax=softmax,
        layer_norm=layer_norm,
        linear=lambda x, weight, bias: x @ weight.T + bias,
        attention=lambda q, k, v, scale: softmax((q * scale) @ k.mT) @ v,
    )
    return partial(work.body, xp, **inputs, **weights)


def torch_engine(work: Workload, inputs: Arrays, weights: Arrays, compiled: bool) -> Call:
    import torch
    import torch._inductor.config
    import torch.nn.functional as F

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    xp = _namespace(
        torch,
        erf=torch.erf,
        var=lambda x, axis: torch.var(x, axis, correction=0),
        permute=torch.permute,
        contiguous=lambda x: x.contiguous(),
        gelu=F.gelu,
        softmax=lambda x: F.softmax(x, -1),
        layer_norm=lambda x, gamma, beta: F.layer_norm(x, gamma.shape, gamma, beta, EPS),
        linear=F.linear,
        attention=lambda q, k, v, scale: F.scaled_dot_product_attention(q, k, v, scale=scale),
    )
    arguments = {name: torch.tensor(array) for name, array in inputs.items()}
    # Freezing treats parameters, and nothing else, as constants.
    constants = {n: torch.nn.Parameter(torch.tensor(a), False) for n, a in weights.items()}
    body = work.body

    def function(**tensors: Array) -> tuple[Array, ...]:
        return body(xp, **tensors, **constants)

    if not compiled:
        return partial(function, **arguments)
    torch.compiler.reset()
    torch._inductor.config.freezing = bool(weights)
    return partial(torch.compile(function, fullgraph=True, dynamic=False), **arguments)


def jax_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    import jax
    import jax.numpy as jnp

    xp = _namespace(
        jnp,
        erf=jax.lax.erf,
        var=jnp.var,
        permute=jnp.transpose,
        contiguous=lambda x: x,
        gelu=partial(jax.nn.gelu, approximate=False),
        softmax=jax.nn.softmax,
        layer_norm=lambda x, gamma, beta: jax.nn.standardize(x, epsilon=EPS) * gamma + beta,
        linear=lambda x, weight, bias: x @ weight.T + bias,
        attention=lambda q, k, v, scale: jax.nn.softmax(q @ k.mT * scale) @ v,
    )
    arguments, constants = jax.block_until_ready(jax.device_put((inputs, weights)))
    function = jax.jit(lambda **arrays: work.body(xp, **arrays, **constants))
    return lambda: [output.block_until_ready() for output in function(**arguments)]


def mlx_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    import mlx.core as mx

    xp = _namespace(
        mx,
        erf=mx.erf,
        var=mx.var,
        permute=mx.transpose,
        contiguous=mx.contiguous,
        gelu=lambda x: 0.5 * x * (1 + mx.erf(x * math.sqrt(0.5))),
        softmax=lambda x: mx.softmax(x, axis=-1),
        layer_norm=lambda x, gamma, beta: mx.fast.layer_norm(x, gamma, beta, EPS),
        linear=lambda x, weight, bias: mx.addmm(bias, x, weight.T),
        attention=lambda q, k, v, scale: mx.fast.scaled_dot_product_attention(q, k, v, scale=scale),
    )
    arguments = {name: mx.array(array) for name, array in inputs.items()}
    constants = {name: mx.array(array) for name, array in weights.items()}
    function = mx.compile(lambda **arrays: work.body(xp, **arrays, **constants))

    def call() -> Sequence[Array]:
        outputs: Sequence[Array] = function(**arguments)
        mx.eval(outputs)
        return outputs

    return call


def ort_session(model: str | bytes) -> Any:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def ort_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    import onnx_trace

    session = ort_session(onnx_trace.trace(work, inputs, weights).SerializeToString())
    return partial(session.run, [output.name for output in session.get_outputs()], inputs)


def ort_model(_model: Model, file: str, inputs: Arrays) -> Call:
    session = ort_session(file)
    return partial(session.run, [session.get_outputs()[0].name], inputs)


def compiled_model(model: Model, _file: str, inputs: Arrays) -> Call:
    import torch
    import torch._inductor.config

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True  # Packs weights, and runs convolutions channels-last.
    function = torch.compile(model.module(model), dynamic=False)
    arguments = {name: torch.tensor(array) for name, array in inputs.items()}
    return lambda: [function(**arguments)]


MODEL_ENGINES: dict[str, Callable[[Model, str, Arrays], Call]] = {
    "torch.compile": compiled_model,
    "ORT": ort_model,
}
ENGINES: dict[str, Callable[[Workload, Arrays, Arrays], Call]] = {
    "NumPy": numpy_engine,
    "PyTorch": partial(torch_engine, compiled=False),
    "torch.compile": partial(torch_engine, compiled=True),
    "JAX": jax_engine,
    "MLX": mlx_engine,
    "ORT": ort_engine,
}
