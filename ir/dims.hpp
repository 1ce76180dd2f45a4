// Arithmetic on shapes and strides. Strides count elements, not bytes.
#pragma once

#include <cstdint>
#include <optional>

#include "lazuli/dtype.hpp"
#include "lazuli/shape.hpp"

namespace lazuli::ir {

// Any short list of integers: strides, axes or steps.
using Dims = Shape;

// Buffers, and the parts that they are cut into, start on a cache line.
inline constexpr std::size_t kCacheLineBytes = 64;

inline constexpr std::size_t kMaxRank = 32;
// Keeps every byte count and offset far inside 64 bits.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

inline std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

inline std::size_t byte_count(const Shape& shape, DType dtype) {
  return static_cast<std::size_t>(element_count(shape)) * itemsize(dtype);
}

template <class T>
constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

// Whether no size is negative, and rank and size are within the limits.
bool is_valid_shape(const Shape& shape);
bool contains(const Dims& list, std::int64_t value);
Dims joined(std::initializer_list<Dims> lists);
// The part from `first` up to `last`.
Dims part(const Dims& list, std::size_t first, std::size_t last);
// `first`, `first + 1` and so on, up to `last`.
Dims counting(std::int64_t first, std::int64_t last);
// Element i is `list[order[i]]`.
Dims permuted(const Dims& list, const Dims& order);
Dims inverse_order(const Dims& order);
Dims row_major_strides(const Shape& shape);
// NumPy's broadcasting; nothing if the shapes do not match.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);
// The strides that read a row-major array of shape `from` as one of shape `to`.
Dims broadcast_strides(const Shape& from, const Shape& to);
Shape reduced_shape(const Shape& shape, const Dims& axes, KeepDims keep);
// `shape` with ones in front.
Shape with_rank(const Shape& shape, std::size_t rank);

// Where the elements of an array lie in a buffer.
struct Layout {
  std::int64_t offset = 0;
  Shape shape;
  Dims strides;

  static Layout row_major(const Shape& shape) { return {0, shape, row_major_strides(shape)}; }
  [[nodiscard]] bool is_row_major() const;
  // With 0 on each axis of size 1, so that they also serve a shape that it broadcasts to.
  [[nodiscard]] Dims moving_strides() const;
  // The position of the element that has this row-major index.
  [[nodiscard]] std::int64_t position(std::int64_t index) const;
};

}  // namespace lazuli::ir
