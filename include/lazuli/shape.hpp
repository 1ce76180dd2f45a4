// Shapes, axes and the parts of an index.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>
#include <variant>
#include <vector>

#include "lazuli/detail/small_vector.hpp"
#include "lazuli/source_location.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// The size along each axis; `{}` is 0-d. It is made from a braced list or a vector of integers,
/// and has a vector's `size`, `empty`, `data`, `[]`, `==`, iterators, `front`, `back`, `push_back`,
/// `pop_back`, and `insert` and `erase` of one element.
using Shape = detail::SmallVector<std::int64_t, 5>;

namespace detail {

/// Writes a shape as NumPy does: `(2,3)`, `(4,)` or `()`.
std::ostream& operator<<(std::ostream& out, const Shape& shape);

template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

// A huge unsigned value must stay out of range, not wrap around to count from the end.
template <Integer T>
constexpr std::int64_t to_position(T value) {
  const auto position = static_cast<std::int64_t>(value);
  return std::is_unsigned_v<T> && position < 0 ? std::numeric_limits<std::int64_t>::max()
                                               : position;
}

}  // namespace detail

/// One axis. A negative one counts from the last.
struct Axis {
  /// From any integer, but neither a bool nor a float.
  template <detail::Integer T>
  constexpr Axis(T axis) : value(detail::to_position(axis)) {}

  std::int64_t value;  ///< As given.
};

/// The type of `all_axes`.
struct AllAxes {
  explicit AllAxes() = default;
};
/// Every axis of the array.
inline constexpr AllAxes all_axes{};

/// One axis, a list of them, or `all_axes`. An empty list, `{}`, is no axis.
class Axes {
 public:
  /// No axis.
  Axes() = default;
  /// Every axis.
  Axes(AllAxes /*all*/) : all_(true) {}
  /// One axis.
  template <detail::Integer T>
  Axes(T axis) : list_{detail::to_position(axis)} {}
  /// One axis.
  Axes(std::same_as<Axis> auto axis) : list_{axis.value} {}
  /// These axes.
  Axes(std::initializer_list<Axis> axes) {
    for (const Axis axis : axes) list_.push_back(axis.value);
  }
  /// These axes.
  template <detail::Integer T>
  Axes(const std::vector<T>& axes) {
    for (const T axis : axes) list_.push_back(detail::to_position(axis));
  }

  /// These axes.
  Axes(std::same_as<Shape> auto axes) : list_(std::move(axes)) {}

  /// Whether it stands for every axis.
  [[nodiscard]] bool is_all() const { return all_; }
  /// The axes as given; empty for `all_axes`.
  [[nodiscard]] const Shape& list() const { return list_; }

 private:
  Shape list_;
  bool all_ = false;
};

/// Whether a reduction leaves the reduced axes in its result, with size 1.
enum class KeepDims : bool { No, Yes };
/// NumPy's `keepdims=True`.
inline constexpr KeepDims keepdims = KeepDims::Yes;

/// NumPy's `start:stop:step`. `Slice{}` is a whole axis, and `Slice{.step = -1}` reverses one.
struct Slice {
  std::optional<std::int64_t> start = std::nullopt;  ///< The first position; negative from the end.
  std::optional<std::int64_t> stop = std::nullopt;   ///< The position that it stops before.
  std::int64_t step = 1;                             ///< Not 0.
};

/// The type of `newaxis`.
struct NewAxis {};
/// In an index, inserts an axis of size 1.
inline constexpr NewAxis newaxis{};

/// The type of `ellipsis`.
struct Ellipsis {};
/// In an index, NumPy's `...`: as many whole axes as are left over.
inline constexpr Ellipsis ellipsis{};

class NDArray;
class NDArrayOrScalar;

/// One part of an index: an integer, a `Slice`, `newaxis`, `ellipsis`, or an array.
struct Index {
  /// Picks one position and drops the axis.
  template <detail::Integer T>
  Index(T position, SourceLocation caller = {})
      : value(detail::to_position(position)), where(caller) {}
  /// The same for a position that is known only when the graph runs: a 0-d array of integers, the
  /// counter of a loop, or a number that a compiled function takes. Arrays of integers with axes,
  /// and masks of bools, pick as they do in NumPy.
  template <class T>
    requires std::same_as<T, NDArray> || std::same_as<T, NDArrayOrScalar>
  Index(const T& position, SourceLocation caller = {})
      : value(0), where(caller), computed(std::make_shared<NDArrayOrScalar>(position)) {}
  /// Picks a range.
  Index(Slice slice, SourceLocation caller = {}) : value(slice), where(caller) {}
  /// Inserts an axis.
  Index(NewAxis part, SourceLocation caller = {}) : value(part), where(caller) {}
  /// Skips axes.
  Index(Ellipsis part, SourceLocation caller = {}) : value(part), where(caller) {}

  std::variant<std::int64_t, Slice, NewAxis, Ellipsis> value;  ///< As given.
  SourceLocation where;                                        ///< Where it was written.
  std::shared_ptr<const NDArrayOrScalar> computed;  ///< If not null, it replaces `value`.
};

}  // namespace lazuli
#pragma GCC visibility pop
