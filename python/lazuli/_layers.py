"""The layers of neural networks, under their C++ names. Axes are in PyTorch's order."""

from __future__ import annotations

from typing import Any, NamedTuple

from lazuli._core import functions, ndarray
from lazuli._types import ArrayLike, AxisLike, as_array, as_axes, as_shape, inexact, promoted

__all__ = [
    "Quantized",
    "attention",
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_transpose",
    "dequantize",
    "layer_norm",
    "max_pool",
    "quantize",
    "quantized_matmul",
    "rms_norm",
]


def _optional(x: ArrayLike, dtype: Any = None) -> ndarray | None:
    return None if x is None else as_array(x, dtype)


def _lists(*options: Any) -> list[list[int]]:
    return [[] if option is None else as_shape(option) for option in options]


def _convolved(
    x: ArrayLike, weights: ArrayLike, bias: ArrayLike, lists: Any, groups: int, is_transposed: bool
) -> ndarray:
    x, weights = promoted([as_array(x), as_array(weights)])
    return functions.conv(x, weights, _optional(bias, x.dtype), lists, groups, is_transposed)


def conv(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    padding_after: Any = None,
    dilation: Any = 1,
    groups: int = 1,
) -> ndarray:
    """Correlates (batch, channels, space...) with (outputs, channels / groups, window...)."""
    lists = _lists(stride, padding, padding_after, dilation, 0)
    return _convolved(x, weights, bias, lists, groups, False)


def conv_transpose(
    x: ArrayLike,
    weights: ArrayLike,
    bias: ArrayLike = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    padding_after: Any = None,
    dilation: Any = 1,
    groups: int = 1,
    output_padding: Any = 0,
) -> ndarray:
    """The transpose of `conv`, for weights of (channels, outputs / groups, window...)."""
    lists = _lists(stride, padding, padding_after, dilation, output_padding)
    return _convolved(x, weights, bias, lists, groups, True)


def max_pool(
    x: ArrayLike,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    padding_after: Any = None,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> ndarray:
    """The largest element of each window. By default the stride is the window's size."""
    lists = _lists(stride, padding, padding_after, dilation)
    return functions.pool(as_array(x), as_shape(window), lists, bool(ceil_mode), None)


def avg_pool(
    x: ArrayLike,
    window: Any,
    *,
    stride: Any = None,
    padding: Any = 0,
    padding_after: Any = None,
    dilation: Any = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> ndarray:
    """The mean of each window. By default the stride is the window's size."""
    lists = _lists(stride, padding, padding_after, dilation)
    return functions.pool(
        inexact(x), as_shape(window), lists, bool(ceil_mode), bool(count_include_pad)
    )


def _beside(x: ArrayLike, *others: ArrayLike) -> list[ndarray]:
    """`x` as floats, and the others on its device. Numbers take its type."""
    first = inexact(x)
    return [first] + [
        as_array(y, first.dtype).to_device(first.device)
        if isinstance(y, int | float)
        else as_array(y)
        for y in others
    ]


def layer_norm(
    x: ArrayLike,
    weight: ArrayLike = 1,
    bias: ArrayLike = 0,
    epsilon: float = 1e-5,
    axis: AxisLike = -1,
) -> ndarray:
    """`(x - mean(x)) / sqrt(var(x) + epsilon) * weight + bias`."""
    return functions.layer_norm(*_beside(x, weight, bias), epsilon, as_axes(axis))


def rms_norm(
    x: ArrayLike, weight: ArrayLike = 1, epsilon: float = 1e-5, axis: AxisLike = -1
) -> ndarray:
    """`x / sqrt(mean(x * x) + epsilon) * weight`."""
    return functions.rms_norm(*_beside(x, weight), epsilon, as_axes(axis))


def batch_norm(
    x: ArrayLike,
    mean: ArrayLike,
    variance: ArrayLike,
    weight: ArrayLike = 1,
    bias: ArrayLike = 0,
    epsilon: float = 1e-5,
) -> ndarray:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, for each channel along axis 1."""
    return functions.batch_norm(*_beside(x, mean, variance, weight, bias), epsilon)


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    mask: ArrayLike = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> ndarray:
    """`softmax(query @ key.mT * scale + mask) @ value`, on (..., heads, length, features).

    A mask of bools is true where a key is seen. The scale is by default `1 / sqrt(features)`.
    """
    operands = promoted([inexact(x) for x in (query, key, value)])
    return functions.attention(*operands, _optional(mask), bool(is_causal), scale)


class Quantized(NamedTuple):
    """Small integers, with a scale for each group along the last axis."""

    values: ndarray
    scales: ndarray


def quantize(x: ArrayLike, *, bits: int = 8, group_size: int = 32) -> Quantized:
    """Rounds floats to 8 or 4 bits. `group_size` must divide the last axis."""
    return Quantized(*functions.quantize(as_array(x), bits, group_size))


def dequantize(x: Quantized) -> ndarray:
    """The real numbers that it stands for."""
    return functions.dequantize(*map(as_array, x))


def quantized_matmul(x: ArrayLike, weights: Quantized) -> ndarray:
    """`x @ dequantize(weights).mT`. If `x` is quantized too, the CPU multiplies integers."""
    left = map(as_array, x) if isinstance(x, Quantized) else (as_array(x), None)
    return functions.quantized_matmul(*left, *map(as_array, weights))
