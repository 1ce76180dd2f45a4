#include "ir/convolution.hpp"

#include <algorithm>

namespace lazuli::ir {

Convolution Convolution::of(Op op, const Attributes& attributes) {
  const auto list = [&](std::size_t i) { return attributes.list(i, 4); };
  return {op == Op::ConvTranspose, list(0), list(1), list(2), list(3), op == Op::ConvWeights};
}

Attributes Convolution::attributes() const {
  return Attributes::of_words(joined({step, dilation, before, after}));
}

std::optional<std::int64_t> Convolution::source(std::size_t axis, std::int64_t place,
                                                std::int64_t tap, std::int64_t size) const {
  const std::int64_t shift = tap * dilation[axis] - before[axis];
  if (is_transposed && (place - shift) % step[axis] != 0) return std::nullopt;
  const std::int64_t found =
      is_transposed ? (place - shift) / step[axis] : place * step[axis] + shift;
  return found >= 0 && found < size ? std::optional(found) : std::nullopt;
}

std::optional<Shape> Convolution::result_shape(const Shape& input, const Shape& weights) const {
  if (rank() < 1 || input.size() != rank() + 2 || weights.size() != rank() + 3 || weights[0] < 1 ||
      input.back() != weights[0] * weights.back()) {
    return std::nullopt;
  }
  Shape shape{input[0]};
  for (std::size_t i = 0; i < rank(); ++i) {
    const std::int64_t window = weights[i + 2];
    if (std::min({step[i], dilation[i], window, input[i + 1]}) < 1 ||
        std::max({step[i], dilation[i], before[i], after[i]}) > kMaxStep ||
        std::min(before[i], after[i]) < (is_transposed ? -kMaxStep : 0)) {
      return std::nullopt;
    }
    const __int128_t span = window_span(window, dilation[i]);
    const __int128_t padding = before[i] + after[i];
    const __int128_t room = is_transposed ? window_span(input[i + 1], step[i]) + span - 2 - padding
                                          : input[i + 1] + padding - span;
    if (room < 0 || std::max(room, span) >= kMaxElements) return std::nullopt;
    shape.push_back(static_cast<std::int64_t>(room) / (is_transposed ? 1 : step[i]) + 1);
  }
  shape.push_back(weights[0] * weights[1]);
  return shape;
}

}  // namespace lazuli::ir
