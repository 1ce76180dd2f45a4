// Activations and normalisations. Half-precision arrays are computed in float32 and rounded once.
#pragma once

#include "lazuli/ndarray.hpp"

namespace lazuli {

/// `maximum(x, 0)`; NaN stays NaN.
NDArray relu(const NDArrayOrScalar& x);
/// `1 / (1 + exp(-x))`.
NDArray sigmoid(const NDArrayOrScalar& x);
/// The exact form, `x * (1 + erf(x / sqrt(2))) / 2`.
NDArray gelu(const NDArrayOrScalar& x);
/// `x * sigmoid(x)`.
NDArray silu(const NDArrayOrScalar& x);

/// `exp(x) / sum(exp(x))` over `axes`, without overflow.
NDArray softmax(const NDArray& x, const Axes& axes = -1, SourceLocation where = {});
/// `log(softmax(x))`, without underflow.
NDArray log_softmax(const NDArray& x, const Axes& axes = -1, SourceLocation where = {});
/// `(x - mean(x)) / sqrt(var(x) + epsilon) * weight + bias`, with the statistics over `axes`.
NDArray layer_norm(const NDArray& x, const NDArrayOrScalar& weight = 1,
                   const NDArrayOrScalar& bias = 0, double epsilon = 1e-5, const Axes& axes = -1,
                   SourceLocation where = {});
/// `x / sqrt(mean(x * x) + epsilon) * weight`, with the mean over `axes`.
NDArray rms_norm(const NDArray& x, const NDArrayOrScalar& weight = 1, double epsilon = 1e-5,
                 const Axes& axes = -1, SourceLocation where = {});

}  // namespace lazuli
