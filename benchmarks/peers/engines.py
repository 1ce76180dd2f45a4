"""One adapter for each peer, with its native operations. Each imports only its own library."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from models import MODELS
from workloads import EPS, Array, Arrays, Workload

THREADS = 2
Call = Callable[[], Sequence[Array]]


def _namespace(module: Any, **operations: Any) -> SimpleNamespace:
    names = "exp log sqrt tanh sin cos arcsin sum mean argmin cumsum roll"
    same = {name: getattr(module, name) for name in names.split()}
    same["batch_norm"] = lambda x, mean, variance, gamma, beta: (
        (x - mean) * (gamma / module.sqrt(variance + EPS)) + beta
    )
    return SimpleNamespace(**same | operations)


def numpy_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    from scipy.special import erf, log_softmax

    def softmax(x: Array) -> Array:
        e = np.exp(x - x.max(-1, keepdims=True))
        return np.divide(e, e.sum(-1, keepdims=True), out=e)

    def layer_norm(x: Array, gamma: Array, beta: Array) -> Array:
        d = x - x.mean(-1, keepdims=True)
        return d / np.sqrt((d * d).mean(-1, keepdims=True) + EPS) * gamma + beta

    def conv3x3(x: Array, kernel: Array) -> Array:
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        rows, columns = x.shape[1:3]
        taps = [padded[:, i : i + rows, j : j + columns] for i in range(3) for j in range(3)]
        flat = np.concatenate(taps, -1).reshape(-1, kernel[0].size)
        return (flat @ kernel.reshape(len(kernel), -1).T).reshape(*x.shape[:3], -1)

    xp = _namespace(
        np,
        conv3x3=conv3x3,
        relu=lambda x: np.maximum(x, 0),
        log_softmax=lambda x: log_softmax(x, -1),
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


def torch_namespace() -> SimpleNamespace:
    import torch
    import torch.nn.functional as F

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)

    def on_images(function: Callable[..., Array]) -> Callable[..., Array]:
        """These views are what PyTorch calls channels_last."""
        return lambda x, *rest: function(x.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1)

    return _namespace(
        torch,
        conv3x3=on_images(lambda x, kernel: F.conv2d(x, kernel.permute(0, 3, 1, 2), padding=1)),
        batch_norm=on_images(F.batch_norm),
        relu=F.relu,
        log_softmax=lambda x: F.log_softmax(x, -1),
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


def torch_engine(work: Workload, inputs: Arrays, weights: Arrays, compiled: bool) -> Call:
    import torch
    import torch._inductor.config

    xp = torch_namespace()
    arguments = {name: torch.tensor(array) for name, array in inputs.items()}
    # Freezing treats parameters, and nothing else, as constants.
    constants = {n: torch.nn.Parameter(torch.tensor(a), False) for n, a in weights.items()}
    body = work.body

    def function(**tensors: Array) -> tuple[Array, ...]:
        return body(xp, **tensors, **constants)

    if not compiled:
        return partial(function, **arguments)
    torch.compiler.reset()
    # It cannot pack weights in float64.
    torch._inductor.config.freezing = any(x.dtype == np.float32 for x in weights.values())
    return partial(torch.compile(function, fullgraph=True, dynamic=False), **arguments)


def jax_namespace() -> SimpleNamespace:
    import jax
    import jax.numpy as jnp

    return _namespace(
        jnp,
        conv3x3=lambda x, kernel: jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "OHWI", "NHWC")
        ),
        relu=jax.nn.relu,
        log_softmax=jax.nn.log_softmax,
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


def jax_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    import jax

    jax.config.update("jax_enable_x64", any(x.dtype == np.float64 for x in inputs.values()))
    xp = jax_namespace()
    arguments, constants = jax.block_until_ready(jax.device_put((inputs, weights)))
    function = jax.jit(lambda **arrays: work.body(xp, **arrays, **constants))
    return lambda: [output.block_until_ready() for output in function(**arguments)]


def mlx_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    import mlx.core as mx

    xp = _namespace(
        mx,
        conv3x3=partial(mx.conv2d, padding=1),
        relu=lambda x: mx.maximum(x, 0),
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
    from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

    try:
        session = ort_session(onnx_trace.trace(work, inputs, weights).SerializeToString())
    except NoKernel as error:
        raise NotImplementedError from error
    return partial(session.run, [output.name for output in session.get_outputs()], inputs)


def ort_model(_name: str, file: str, inputs: Arrays) -> Call:
    session = ort_session(file)
    return partial(session.run, [session.get_outputs()[0].name], inputs)


def openvino_call(model: str | bytes, inputs: Arrays, any_shape: bool = False) -> Call:
    """By default for these shapes alone. It is in float32 even where the processor has bfloat16."""
    import openvino as ov

    core = ov.Core()
    graph = core.read_model(model)
    shapes = {name: list(x.shape) for name, x in inputs.items()}
    graph.reshape({n: [s[0], -1, *s[2:]] for n, s in shapes.items()} if any_shape else shapes)
    options = {
        "INFERENCE_NUM_THREADS": THREADS,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(graph, "CPU", options).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def openvino_engine(work: Workload, inputs: Arrays, weights: Arrays) -> Call:
    import onnx_trace

    return openvino_call(onnx_trace.trace(work, inputs, weights).SerializeToString(), inputs)


def compiled_model(name: str, _file: str, inputs: Arrays) -> Call:
    import torch
    import torch._inductor.config

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    torch._inductor.config.freezing = True  # Packs weights, and runs convolutions channels-last.
    function = torch.compile(MODELS[name].module(MODELS[name]), dynamic=False)
    arguments = {name: torch.tensor(array) for name, array in inputs.items()}
    return lambda: [function(**arguments)]


MODEL_ENGINES: dict[str, Callable[[str, str, Arrays], Call]] = {
    "torch.compile": compiled_model,
    "ORT": ort_model,
    "OpenVINO": lambda _name, file, inputs: openvino_call(file, inputs),
}
ENGINES: dict[str, Callable[[Workload, Arrays, Arrays], Call]] = {
    "NumPy": numpy_engine,
    "PyTorch": partial(torch_engine, compiled=False),
    "torch.compile": partial(torch_engine, compiled=True),
    "JAX": jax_engine,
    "MLX": mlx_engine,
    "ORT": ort_engine,
    "OpenVINO": openvino_engine,
}
