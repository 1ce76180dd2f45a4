"""The layers of neural networks, against PyTorch's."""

import lazuli as lz
import numpy as np
import pytest
import torch

SHAPES = {"x": (2, 4, 9, 8), "w": (4, 2, 3, 3), "b": (4,), "s": (8,)}
ARRAYS = {name: np.random.default_rng(0).random(shape, "f4") for name, shape in SHAPES.items()}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("conv(x, w, b, stride=2, padding=(1, 0), groups=2)", "conv2d(x, w, b, 2, (1, 0), 1, 2)"),
        (
            "conv_transpose(x, w, stride=2, output_padding=1)",
            "conv_transpose2d(x, w, None, 2, 0, 1)",
        ),
        ("max_pool(x, 2, ceil_mode=True)", "max_pool2d(x, 2, ceil_mode=True)"),
        (
            "avg_pool(x, 3, padding=1, count_include_pad=False)",
            "avg_pool2d(x, 3, 3, 1, False, False)",
        ),
        ("layer_norm(x, s)", "layer_norm(x, (8,), s)"),
        ("rms_norm(x, axis=(2, 3))", "rms_norm(x, (9, 8), None, 1e-5)"),
        ("batch_norm(x, b, b, bias=b)", "batch_norm(x, b, b, None, b)"),
        (
            "attention(x, x, x, is_causal=True)",
            "scaled_dot_product_attention(x, x, x, is_causal=True)",
        ),
    ],
)
def test_values_and_gradients(ours, theirs):
    def layer(x):
        return eval(f"lz.{ours}", {**ARRAYS, "lz": lz, "x": x})

    tensors = {name: torch.tensor(x, requires_grad=name == "x") for name, x in ARRAYS.items()}
    expected = eval(f"torch.nn.functional.{theirs}", {**tensors, "torch": torch})
    expected.sin().sum().backward()
    np.testing.assert_allclose(
        np.asarray(layer(ARRAYS["x"])), expected.detach().numpy(), 0, 2e-5, strict=True
    )
    gradient = lz.grad(lambda x: lz.sin(layer(x)).sum())(ARRAYS["x"])
    np.testing.assert_allclose(gradient, tensors["x"].grad, 0, 2e-5)


@pytest.mark.parametrize("bits", [8, 4])
def test_quantized_products(bits):
    x, w = (np.random.default_rng(rows).random((rows, 64), "f4") for rows in (3, 16))
    weights = lz.quantize(w, bits=bits)
    assert weights.values.nbytes == w.size * bits // 8
    np.testing.assert_allclose(lz.dequantize(weights), w, 0, 2.0 ** (1 - bits) * 1.1)
    product = lz.compile(lz.quantized_matmul)
    np.testing.assert_allclose(product(x, weights), x @ lz.dequantize(weights).T, 1e-5)
    np.testing.assert_allclose(product(lz.quantize(x), weights), product(x, weights), 1e-2)
