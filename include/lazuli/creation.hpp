// Ways to make an array. Each puts it on the default device.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Copies raw elements, in row-major order. This is how half-precision data gets in.
[[nodiscard]] NDArray from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                                 SourceLocation where = {});

namespace detail {

template <class R>
concept ElementRange = Element<std::iter_value_t<decltype(std::begin(std::declval<const R&>()))>>;

[[noreturn]] void throw_ragged_rows(std::size_t expected, std::size_t found, SourceLocation where);

}  // namespace detail

/// Copies a range of numbers, in row-major order. The array has their C++ type.
template <detail::ElementRange Range>
[[nodiscard]] NDArray array(const Range& values, const Shape& shape, SourceLocation where = {}) {
  using Iterator = decltype(std::begin(values));
  using T = std::iter_value_t<Iterator>;
  if constexpr (std::contiguous_iterator<Iterator>) {
    const std::span<const T> elements(std::begin(values), std::end(values));
    return from_bytes(std::as_bytes(elements), shape, dtype_of<T>, where);
  } else {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;
    const std::vector<Stored> elements(std::begin(values), std::end(values));
    return from_bytes(std::as_bytes(std::span(elements)), shape, dtype_of<T>, where);
  }
}
/// Copies a range of numbers into a 1-D array.
template <detail::ElementRange Range>
[[nodiscard]] NDArray array(const Range& values) {
  return array(values, Shape{std::distance(std::begin(values), std::end(values))});
}
/// A 0-d array of the number's C++ type: `array(1.0)` is float64.
template <Element T>
[[nodiscard]] NDArray array(T value) {
  return array(std::span(&value, 1), Shape{});
}
/// A 1-D array: `array({1.0f, 2.0f})`.
template <Element T>
[[nodiscard]] NDArray array(std::initializer_list<T> values) {
  return array(std::span(values));
}
/// An array of this shape: `array({1, 2, 3, 4}, {2, 2})`.
template <Element T>
[[nodiscard]] NDArray array(std::initializer_list<T> values, const Shape& shape,
                            SourceLocation where = {}) {
  return array(std::span(values), shape, where);
}
/// A 2-D array: `array({{1, 2}, {3, 4}})`.
template <Element T>
[[nodiscard]] NDArray array(std::initializer_list<std::initializer_list<T>> rows,
                            SourceLocation where = {}) {
  std::vector<T> values;
  const std::size_t width = rows.size() == 0 ? 0 : rows.begin()->size();
  for (const auto& row : rows) {
    if (row.size() != width) detail::throw_ragged_rows(width, row.size(), where);
    values.insert(values.end(), row);
  }
  return array(values, Shape{std::ssize(rows), static_cast<std::int64_t>(width)}, where);
}

/// The elements of `x` as they are now, in a buffer of their own. It runs at once, so borrowed
/// memory may change or go straight afterwards.
[[nodiscard]] NDArray copy(const NDArray& x, SourceLocation where = {});

/// `value` broadcast to `shape`. By default a number gives bool, int64 or plain float32.
[[nodiscard]] NDArray full(const Shape& shape, const NDArrayOrScalar& value,
                           DType dtype = DType::Unknown);
/// All zeros.
[[nodiscard]] NDArray zeros(const Shape& shape, DType dtype = DType::Float32,
                            SourceLocation where = {});
/// All ones.
[[nodiscard]] NDArray ones(const Shape& shape, DType dtype = DType::Float32,
                           SourceLocation where = {});
/// The same as `zeros`, which costs nothing until it is read.
[[nodiscard]] NDArray empty(const Shape& shape, DType dtype = DType::Float32,
                            SourceLocation where = {});
/// `value` with the shape, type and device of `x`.
[[nodiscard]] NDArray full_like(const NDArray& x, const NDArrayOrScalar& value);
/// Zeros with the shape, type and device of `x`.
[[nodiscard]] NDArray zeros_like(const NDArray& x, SourceLocation where = {});
/// Ones with the shape, type and device of `x`.
[[nodiscard]] NDArray ones_like(const NDArray& x, SourceLocation where = {});
/// The same as `zeros_like`.
[[nodiscard]] NDArray empty_like(const NDArray& x, SourceLocation where = {});

/// The numbers from `start` up to but not including `stop`. By default they are int64, or a weak
/// float32 (docs/numerics.md) if an argument is a float.
[[nodiscard]] NDArray arange(const NDArrayOrScalar& start, const NDArrayOrScalar& stop,
                             const NDArrayOrScalar& step, DType dtype = DType::Unknown);
/// The same, in steps of 1.
[[nodiscard]] NDArray arange(const NDArrayOrScalar& start, const NDArrayOrScalar& stop,
                             DType dtype = DType::Unknown);
/// The same, from 0.
[[nodiscard]] NDArray arange(const NDArrayOrScalar& stop, DType dtype = DType::Unknown);
/// `count` evenly spaced numbers from `start` to `stop`, both included. By default they are a weak
/// float32.
[[nodiscard]] NDArray linspace(double start, double stop, std::int64_t count,
                               DType dtype = DType::Unknown, SourceLocation where = {});
/// Whether `stop` is the last number of a `linspace`, or would be the next.
enum class Endpoint : bool { Excluded, Included };
/// The same, with or without `stop`.
[[nodiscard]] NDArray linspace(double start, double stop, std::int64_t count, Endpoint endpoint,
                               DType dtype = DType::Unknown, SourceLocation where = {});
/// The same along a line in the complex plane.
[[nodiscard]] NDArray linspace(std::complex<double> start, std::complex<double> stop,
                               std::int64_t count, Endpoint endpoint = Endpoint::Included,
                               DType dtype = DType::Unknown, SourceLocation where = {});
/// The identity matrix of this size.
[[nodiscard]] NDArray eye(std::int64_t size, DType dtype = DType::Float32,
                          SourceLocation where = {});
/// A matrix with ones on a diagonal: 0 is the main one, and 1 is the next above it.
[[nodiscard]] NDArray eye(std::int64_t rows, std::int64_t columns, std::int64_t diagonal = 0,
                          DType dtype = DType::Float32, SourceLocation where = {});

/// The order of a grid's first two axes.
enum class GridOrder : bool {
  XY,  ///< The first array runs along the columns, as x does in a picture.
  IJ,  ///< Array k runs along axis k.
};
/// Each 1-D array, repeated over the grid that all of them span.
[[nodiscard]] std::vector<NDArray> meshgrid(const std::vector<NDArray>& arrays,
                                            GridOrder order = GridOrder::XY,
                                            SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
