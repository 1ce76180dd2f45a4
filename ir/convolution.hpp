// The geometry of a convolution, and of the sliding windows that it shares with pooling.
#pragma once

#include <cstdint>

#include "ir/dims.hpp"
#include "ir/op.hpp"

namespace lazuli::ir {

// Keeps products of a size, a step and a dilation inside 64 bits.
inline constexpr std::int64_t kMaxStep = std::int64_t{1} << 30;

// The elements from a window's first to its last.
constexpr __int128_t window_span(std::int64_t size, std::int64_t dilation) {
  return __int128_t{size - 1} * dilation + 1;
}

// The input is (batch, space..., channels), and so is the result. The weights are
// (groups, outputs of a group, window..., inputs of a group). Along each axis of space, tap k links
// position p of the result with position p * step + k * dilation - before of the input, which is
// zero outside its bounds. In a transposed convolution the input and the result change places, so
// its padding is cut off the result, and adds zeros to it where it is negative.
struct Convolution {
  bool is_transposed = false;
  Dims step;
  Dims dilation;
  Dims before;
  Dims after;
  bool gives_weights = false;  // It is a conv_weights, whose second operand is a conv's result.

  static Convolution of(Op op, const Attributes& attributes);

  [[nodiscard]] std::size_t rank() const { return step.size(); }
  [[nodiscard]] Attributes attributes() const;
  // Along an axis of space on which the input has this size: the position there that a tap links
  // with a position of the result. Nothing if the tap meets a zero instead.
  [[nodiscard]] std::optional<std::int64_t> source(std::size_t axis, std::int64_t place,
                                                   std::int64_t tap, std::int64_t size) const;
  // The shape of the result; nothing if the operands do not fit each other or the geometry.
  [[nodiscard]] std::optional<Shape> result_shape(const Shape& input, const Shape& weights) const;
};

}  // namespace lazuli::ir
