// Arrays of 8 or 4 bits for each element, and products with them. See docs/quantization.md.
#pragma once

#include <cstdint>
#include <tuple>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Real numbers as small integers, with a scale for each group along the last axis. Indexing or
/// joining both arrays alike, along any but their last two axes, gives another such pair.
struct Quantized {
  /// (..., groups, group size) of int8. For 4 bits it is (..., groups, group size / 2) of uint8:
  /// the low halves of the bytes are the first half of the group, and each is 8 more than its
  /// integer.
  NDArray values;
  /// (..., groups, 1), of the type of the real numbers.
  NDArray scales;
};

/// So that `eval`, `compile` and the rest find both arrays.
template <>
struct Members<Quantized> {
  /// All of them.
  static auto of(auto& x) { return std::tie(x.values, x.scales); }
};

/// How `quantize` rounds.
struct QuantizeOptions {
  int bits = 8;                  ///< 8 or 4.
  std::int64_t group_size = 32;  ///< It must divide the last axis, and be even for 4 bits.
};

/// Rounds an array of floats. A group with a NaN or an infinity comes back with no finite number.
[[nodiscard]] Quantized quantize(const NDArray& x, const QuantizeOptions& options = {},
                                 SourceLocation where = {});

/// The real numbers that it stands for, in the shape and type that `quantize` was given.
[[nodiscard]] NDArray dequantize(const Quantized& x, SourceLocation where = {});

/// `x @ weights.T`, for weights of (..., outputs, inputs). `x` is not rounded, and the result has
/// its type.
[[nodiscard]] NDArray quantized_matmul(const NDArray& x, const Quantized& weights,
                                       SourceLocation where = {});

/// The same for a rounded `x`. If that has 8 bits, the CPU multiplies integers, which is faster.
[[nodiscard]] NDArray quantized_matmul(const Quantized& x, const Quantized& weights,
                                       SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
