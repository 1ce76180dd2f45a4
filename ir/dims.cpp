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

Dims joined(std::initializer_list<Dims> lists) {
  Dims all;
  for (const Dims& list : lists) std::ranges::copy(list, std::back_inserter(all));
  return all;
}

Dims part(const Dims& list, std::size_t first, std::size_t last) {
  return {list.begin() + first, list.begin() + last};
}

Dims counting(std::int64_t first, std::int64_t last) {
  Dims list;
  while (first < last) list.push_back(first++);
  return list;
}

Dims permuted(const Dims& list, const Dims& order) {
  Dims result;
  for (const std::int64_t place : order) result.push_back(list[place]);
  return result;
}

Dims inverse_order(const Dims& order) {
  Dims inverse = order;
  for (std::int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

Dims row_major_strides(const Shape& shape) {
  Dims strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    std::int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) return std::nullopt;
  }
  return result;
}

Dims broadcast_strides(const Shape& from, const Shape& to) {
  return Layout::row_major(with_rank(from, to.size())).moving_strides();
}

Shape reduced_shape(const Shape& shape, const Dims& axes, KeepDims keep) {
  Shape result;
  for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
    if (!contains(axes, i)) {
      result.push_back(shape[i]);
    } else if (keep == KeepDims::Yes) {
      result.push_back(1);
    }
  }
  return result;
}

Shape with_rank(const Shape& shape, std::size_t rank) {
  Shape padded(rank - shape.size(), 1);
  for (const std::int64_t size : shape) padded.push_back(size);
  return padded;
}

bool Layout::is_row_major() const {
  const Dims dense = row_major_strides(shape);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && strides[i] != dense[i]) return false;
  }
  return true;
}

Dims Layout::moving_strides() const {
  Dims moving = strides;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) moving[i] = 0;
  }
  return moving;
}

std::int64_t Layout::position(std::int64_t index) const {
  std::int64_t result = offset;
  for (std::size_t i = shape.size(); i-- > 0;) {
    result += index % shape[i] * strides[i];
    index /= shape[i];
  }
  return result;
}

}  // namespace lazuli::ir
