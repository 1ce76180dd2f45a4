// Arithmetic on shapes and strides. Strides count elements, not bytes.
#pragma once

#include <cstdint>
#include <optional>

#include "ir/size.hpp"
#include "lazuli/dtype.hpp"
#include "lazuli/shape.hpp"

namespace lazuli::ir {

// Any short list of plain integers, such as axes or steps.
using Dims = Shape;

// Buffers, and the parts that they are cut into, start on a cache line.
inline constexpr std::size_t kCacheLineBytes = 64;

inline constexpr std::size_t kMaxRank = 32;
// Keeps every byte count and offset far inside 64 bits.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

// Most of these work on either kind of list. A braced one is plain integers.
template <class List>
concept ShapeLike = std::same_as<List, Shape> || std::same_as<List, Sizes>;

template <ShapeLike List = Shape>
typename List::value_type element_count(const List& shape) {
  typename List::value_type count = 1;
  for (const auto size : shape) count *= size;
  return count;
}

inline std::size_t byte_count(const Shape& shape, DType dtype) {
  return static_cast<std::size_t>(element_count(shape)) * itemsize(dtype);
}

template <std::integral T>
constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <std::integral T>
constexpr T round_up(T a, T multiple) {
  return ceil_div(a, multiple) * multiple;
}

inline Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }
inline Size round_up(Size a, Size multiple) { return ceil_div(a, multiple) * multiple; }

// Whether no size is negative, and rank and size are within the limits.
bool is_valid_shape(const Shape& shape);
bool contains(const Dims& list, std::int64_t value);
// `first`, `first + 1` and so on, up to `last`.
Dims counting(std::int64_t first, std::int64_t last);
Dims inverse_order(const Dims& order);

template <ShapeLike List = Dims>
List joined(std::initializer_list<List> lists);
// The part from `first` up to `last`.
template <ShapeLike List = Dims>
List part(const List& list, std::size_t first, std::size_t last);
// Element i is `list[order[i]]`.
template <ShapeLike List = Dims>
List permuted(const List& list, const Dims& order);
template <ShapeLike List = Shape>
List row_major_strides(const List& shape);
// NumPy's broadcasting; nothing if the shapes do not match.
template <ShapeLike List = Shape>
std::optional<List> broadcast_shapes(const List& a, const List& b);
template <ShapeLike List = Shape>
List reduced_shape(const List& shape, const Dims& axes, KeepDims keep);
// `shape` with ones in front.
template <ShapeLike List = Shape>
List with_rank(const List& shape, std::size_t rank);

// The strides that read a row-major array of shape `from` as one of shape `to`.
Sizes broadcast_strides(const Sizes& from, const Sizes& to);

// Where the elements of an array lie in a buffer.
struct Layout {
  Size offset = 0;
  Sizes shape;
  Sizes strides;

  static Layout row_major(const Sizes& shape) { return {0, shape, row_major_strides(shape)}; }
  [[nodiscard]] bool is_row_major() const;
  // With 0 on each axis of size 1, so that they also serve a shape that it broadcasts to.
  [[nodiscard]] Sizes moving_strides() const;
  // The position of the element that has this row-major index.
  [[nodiscard]] Size position(Size index) const;
};

}  // namespace lazuli::ir
