// Activations, normalisations and attention. Half-precision arrays are computed in float32 and
// rounded once.
#pragma once

#include <optional>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// `maximum(x, 0)`; NaN stays NaN.
[[nodiscard]] NDArray relu(const NDArrayOrScalar& x);
/// `1 / (1 + exp(-x))`.
[[nodiscard]] NDArray sigmoid(const NDArrayOrScalar& x);
/// The exact form, `x * (1 + erf(x / sqrt(2))) / 2`.
[[nodiscard]] NDArray gelu(const NDArrayOrScalar& x);
/// `x * sigmoid(x)`.
[[nodiscard]] NDArray silu(const NDArrayOrScalar& x);

/// `exp(x) / sum(exp(x))` over `axes`, without overflow.
[[nodiscard]] NDArray softmax(const NDArray& x, const Axes& axes = -1, SourceLocation where = {});
/// `log(softmax(x))`, without underflow.
[[nodiscard]] NDArray log_softmax(const NDArray& x, const Axes& axes = -1,
                                  SourceLocation where = {});
/// `(x - mean(x)) / sqrt(var(x) + epsilon) * weight + bias`, with the statistics over `axes`.
[[nodiscard]] NDArray layer_norm(const NDArray& x, const NDArrayOrScalar& weight = 1,
                                 const NDArrayOrScalar& bias = 0, double epsilon = 1e-5,
                                 const Axes& axes = -1, SourceLocation where = {});
/// `x / sqrt(mean(x * x) + epsilon) * weight`, with the mean over `axes`.
[[nodiscard]] NDArray rms_norm(const NDArray& x, const NDArrayOrScalar& weight = 1,
                               double epsilon = 1e-5, const Axes& axes = -1,
                               SourceLocation where = {});

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, where those four are 1-D, with one
/// number for each channel along axis 1. It is one scale and one shift, which fuse into a
/// convolution.
[[nodiscard]] NDArray batch_norm(const NDArray& x, const NDArray& mean, const NDArray& variance,
                                 const NDArrayOrScalar& weight = 1, const NDArrayOrScalar& bias = 0,
                                 double epsilon = 1e-5, SourceLocation where = {});

/// What a query may see, as in PyTorch's `scaled_dot_product_attention`.
struct AttentionOptions {
  /// Broadcasts to (..., queries, keys). Bools are true where a key is seen, and floats are added.
  std::optional<NDArray> mask = std::nullopt;
  bool is_causal = false;                      ///< Whether query i sees only keys 0 to i.
  std::optional<double> scale = std::nullopt;  ///< By default `1 / sqrt(features)`.
};
/// `softmax(query @ key^T * scale + mask) @ value`, on arrays of shape (..., heads, length,
/// features). Groups of the query's heads may share a head of the others. A query that sees no key
/// gives zeros.
[[nodiscard]] NDArray attention(const NDArray& query, const NDArray& key, const NDArray& value,
                                const AttentionOptions& options = {}, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
