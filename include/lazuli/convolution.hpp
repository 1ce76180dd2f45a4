// Convolution and pooling. Arrays are (batch, channels, space...), as in PyTorch and ONNX, with one
// to three axes of space. In the options, a list has one number for each of those axes, or one for
// all.
#pragma once

#include <cstdint>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// How a convolution's window moves: `{.stride = {2}, .padding = {1}}`.
struct ConvOptions {
  Shape stride = {1};          ///< Between windows.
  Shape padding = {0};         ///< Zeros before the input, and by default after it too.
  Shape padding_after = {};    ///< If that differs.
  Shape dilation = {1};        ///< Between the taps of a window.
  std::int64_t groups = 1;     ///< Each share of the outputs sees only its share of the inputs.
  Shape output_padding = {0};  ///< For `conv_transpose`: added to the result's size, at its end.
};

/// The cross-correlation with `weights` of shape (outputs, inputs / groups, window...).
[[nodiscard]] NDArray conv(const NDArray& x, const NDArray& weights,
                           const ConvOptions& options = {}, SourceLocation where = {});
/// The same, plus a 1-D `bias` with one number for each output.
[[nodiscard]] NDArray conv(const NDArray& x, const NDArray& weights, const NDArray& bias,
                           const ConvOptions& options = {}, SourceLocation where = {});
/// The transpose of `conv` as a linear map, for `weights` of shape (inputs, outputs / groups,
/// window...). So the stride enlarges the result, and the padding is cut off it.
[[nodiscard]] NDArray conv_transpose(const NDArray& x, const NDArray& weights,
                                     const ConvOptions& options = {}, SourceLocation where = {});
/// The same, plus a 1-D `bias`.
[[nodiscard]] NDArray conv_transpose(const NDArray& x, const NDArray& weights, const NDArray& bias,
                                     const ConvOptions& options = {}, SourceLocation where = {});

/// How a pool's window moves.
struct PoolOptions {
  Shape stride = {};         ///< By default the size of the window.
  Shape padding = {0};       ///< Before the input, and by default after it too.
  Shape padding_after = {};  ///< If that differs.
  Shape dilation = {1};      ///< Between the taps of a window.
  bool ceil_mode = false;    ///< Whether a last window may overhang, if it starts inside the input.
  bool count_include_pad = true;  ///< For `avg_pool`: whether padding counts, as zeros.
};

/// The largest element of each window; NaN if it has one.
[[nodiscard]] NDArray max_pool(const NDArray& x, const Shape& window,
                               const PoolOptions& options = {}, SourceLocation where = {});
/// The mean of each window. Integers give float32.
[[nodiscard]] NDArray avg_pool(const NDArray& x, const Shape& window,
                               const PoolOptions& options = {}, SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
