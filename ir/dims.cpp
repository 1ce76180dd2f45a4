#include "ir/dims.hpp"

#include <algorithm>

namespace lazuli::ir {

bool is_valid_shape(const Shape& shape) {
  std::int64_t count = 1;  // Of the other axes, if one is empty: strides multiply those too.
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, std::max<std::int64_t>(size, 1), &count)) {
      return false;
    }
  }
  return shape.size() <= kMaxRank && count <= kMaxElements;
}

bool contains(const Dims& list, std::int64_t value) {
  return std::ranges::find(list, value) != list.end();
}

template <ShapeLike List>
List joined(std::initializer_list<List> lists) {
  List all;
  for (const List& list : lists) std::ranges::copy(list, std::back_inserter(all));
  return all;
}

template <ShapeLike List>
List part(const List& list, std::size_t first, std::size_t last) {
  return {list.begin() + first, list.begin() + last};
}

Dims counting(std::int64_t first, std::int64_t last) {
  Dims list;
  while (first < last) list.push_back(first++);
  return list;
}

template <ShapeLike List>
List permuted(const List& list, const Dims& order) {
  List result;
  for (const std::int64_t place : order) result.push_back(list[place]);
  return result;
}

Dims inverse_order(const Dims& order) {
  Dims inverse = order;
  for (std::int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

template <ShapeLike List>
List row_major_strides(const List& shape) {
  List strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

template <ShapeLike List>
std::optional<List> broadcast_shapes(const List& a, const List& b) {
  List result = a.size() >= b.size() ? a : b;
  const List& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    auto& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) return std::nullopt;
  }
  return result;
}

Sizes broadcast_strides(const Sizes& from, const Sizes& to) {
  return Layout::row_major(with_rank(from, to.size())).moving_strides();
}

template <ShapeLike List>
List reduced_shape(const List& shape, const Dims& axes, KeepDims keep) {
  List result;
  for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
    if (!contains(axes, i)) {
      result.push_back(shape[i]);
    } else if (keep == KeepDims::Yes) {
      result.push_back(1);
    }
  }
  return result;
}

template <ShapeLike List>
List with_rank(const List& shape, std::size_t rank) {
  List padded(rank - shape.size(), 1);
  for (const auto size : shape) padded.push_back(size);
  return padded;
}

template Shape joined(std::initializer_list<Shape>);
template Shape part(const Shape&, std::size_t, std::size_t);
template Shape permuted(const Shape&, const Dims&);
template Shape row_major_strides(const Shape&);
template std::optional<Shape> broadcast_shapes(const Shape&, const Shape&);
template Shape reduced_shape(const Shape&, const Dims&, KeepDims);
template Shape with_rank(const Shape&, std::size_t);

template Sizes joined(std::initializer_list<Sizes>);
template Sizes part(const Sizes&, std::size_t, std::size_t);
template Sizes permuted(const Sizes&, const Dims&);
template Sizes row_major_strides(const Sizes&);
template std::optional<Sizes> broadcast_shapes(const Sizes&, const Sizes&);
template Sizes reduced_shape(const Sizes&, const Dims&, KeepDims);
template Sizes with_rank(const Sizes&, std::size_t);

bool Layout::is_row_major() const {
  const Sizes dense = row_major_strides(shape);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && strides[i] != dense[i]) return false;
  }
  return true;
}

Sizes Layout::moving_strides() const {
  Sizes moving = strides;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) moving[i] = 0;
  }
  return moving;
}

Size Layout::position(Size index) const {
  Size result = offset;
  for (std::size_t i = shape.size(); i-- > 0;) {
    result += index % shape[i] * strides[i];
    index /= shape[i];
  }
  return result;
}

}  // namespace lazuli::ir
