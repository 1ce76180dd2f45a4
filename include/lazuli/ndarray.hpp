// The array handle, and the parameter type that takes an array or a number.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "lazuli/detail/opaque.hpp"
#include "lazuli/device.hpp"
#include "lazuli/dtype.hpp"
#include "lazuli/shape.hpp"
#include "lazuli/source_location.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

class Selection;

namespace detail {
// A subnormal stays what it is, even if the thread flushes those to zero.
double exactly(float number);
}  // namespace detail

/// A cheap handle to an immutable array. An op on it records a node and returns; nothing runs until
/// `eval` or a read. Copies share the value, and any thread may use them.
class NDArray {
 public:
  /// Holds no array, and throws on use until one is assigned.
  NDArray() = default;
  /// Another handle to the same array.
  NDArray(const NDArray& other) : handle_(other.handle_) {}
  /// Takes the array, and leaves `other` holding none.
  NDArray(NDArray&& other) noexcept;
  /// Rebinds this variable. If it held an array of an outer `ResourceScope`, the new array moves to
  /// that scope. A temporary, such as a slice, cannot be assigned to: use `at(...).set(...)`.
  NDArray& operator=(NDArray other) & noexcept;
  NDArray& operator=(NDArray) && = delete;  // Write x = x.at(...).set(...).
  ~NDArray() = default;

  /// The size along each axis.
  [[nodiscard]] Shape shape() const;
  /// The size along one axis.
  [[nodiscard]] std::int64_t shape(Axis axis, SourceLocation where = {}) const;
  /// The number of axes.
  [[nodiscard]] int ndim() const;
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const;
  /// The type of the elements.
  [[nodiscard]] DType dtype() const;
  /// Where it is computed and kept.
  [[nodiscard]] Device device() const;
  /// Whether its elements are in memory.
  [[nodiscard]] bool is_evaluated() const;
  /// Whether it holds an array that no scope has closed.
  [[nodiscard]] bool is_valid() const;

  /// Converts the elements. A float becomes an integer by truncating and saturating; NaN gives 0.
  /// A weak float (docs/numerics.md) has all of float64's precision in that type, and is a plain
  /// array afterwards in any type. Of the real types, a complex array converts only to bool.
  [[nodiscard]] NDArray astype(DType dtype, SourceLocation where = {}) const;
  /// The same values on `device`. Evaluates the array if that is another device.
  [[nodiscard]] NDArray to(Device device, SourceLocation where = {}) const;

  /// NumPy's indexing: `x(1, Slice{.step = -1}, newaxis, rows)` is `x[1, ::-1, None, rows]`.
  template <class... Rest>
  [[nodiscard]] NDArray operator()(const Index& first, const Rest&... rest) const {
    return (*this)(std::vector<Index>{first, rest...}, first.where);
  }
  /// The same, for an index that is built at run time.
  [[nodiscard]] NDArray operator()(const std::vector<Index>& index,
                                   SourceLocation where = {}) const;
  /// NumPy's `x[selector]`. Integers pick along the first axis, as in `take`. Bools with the shape
  /// of the leading axes pick where they are true; they are evaluated, so not inside `compile`.
  [[nodiscard]] NDArray operator()(const NDArray& selector, SourceLocation where = {}) const;
  /// Selects elements to change, by any index: `x = x.at(0, Slice{1, 3}).set(9)`.
  template <class... Rest>
  [[nodiscard]] Selection at(const Index& first, const Rest&... rest) const;
  /// The same, for an index that is built at run time.
  [[nodiscard]] Selection at(std::vector<Index> index) const;

  /// Evaluates an array of one element and returns it, converted as by `astype`.
  template <Element T>
  [[nodiscard]] T item(SourceLocation where = {}) const {
    T value{};
    read(&value, dtype_of<T>, 1, where);
    return value;
  }
  /// Evaluates the array and returns its elements in row-major order, converted as by `astype`.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector(SourceLocation where = {}) const {
    constexpr bool kBool = std::is_same_v<T, bool>;  // std::vector<bool> packs its bits.
    std::vector<std::conditional_t<kBool, unsigned char, T>> values(evaluated_size(where));
    read(values.data(), dtype_of<T>, values.size(), where);
    if constexpr (kBool) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// Evaluates the array and returns its elements' bytes, in row-major order.
  [[nodiscard]] std::vector<std::byte> to_bytes(SourceLocation where = {}) const;

 private:
  friend struct detail::Internals;
  [[nodiscard]] std::size_t evaluated_size(SourceLocation where) const;
  void read(void* destination, DType dtype, std::size_t count, SourceLocation where) const;

  std::shared_ptr<detail::Handle> handle_;
  std::uint64_t vacated_scope_ = UINT64_MAX;  // The scope of the array that was moved out.
};

/// An array or a number: the parameter type of every elementwise op. A number is weak: it takes the
/// type of the array beside it, so `float16 * 2.0` is float16.
class NDArrayOrScalar {
 public:
  /// A number, at its full precision.
  using Scalar = std::variant<bool, std::int64_t, std::uint64_t, double>;

  /// From an array.
  NDArrayOrScalar(NDArray array, SourceLocation where = {})
      : array_(std::move(array)), where_(where) {}
  /// From any C++ number.
  template <class T>
    requires std::is_arithmetic_v<T>
  NDArrayOrScalar(T number, SourceLocation where = {}) : where_(where), is_scalar_(true) {
    if constexpr (std::is_same_v<T, bool>) {
      scalar_ = number;
    } else if constexpr (std::is_same_v<T, float>) {
      scalar_ = detail::exactly(number);
    } else if constexpr (std::is_floating_point_v<T>) {
      scalar_ = static_cast<double>(number);
    } else if constexpr (std::is_signed_v<T>) {
      scalar_ = static_cast<std::int64_t>(number);
    } else {
      scalar_ = static_cast<std::uint64_t>(number);
    }
  }
  /// From a complex number.
  template <detail::Complex T>
  NDArrayOrScalar(T number, SourceLocation where = {}) : NDArrayOrScalar(number.real(), where) {
    imaginary_ = std::get<double>(NDArrayOrScalar(number.imag()).scalar_);
  }

  /// Whether it is a number. A 0-d array is not.
  [[nodiscard]] bool is_scalar() const { return is_scalar_; }
  /// The array. Throws for a number.
  [[nodiscard]] const NDArray& array() const;
  /// The number. Throws for an array, for a complex number, and for an argument of a function that
  /// `compile` is tracing.
  [[nodiscard]] Scalar scalar() const;

 private:
  friend struct detail::Internals;

  NDArray array_;  // For a number, the parameter that stands for it in a trace.
  Scalar scalar_;
  std::optional<double> imaginary_;
  SourceLocation where_;
  bool is_scalar_ = false;
};

/// Some elements of an array, as chosen by `NDArray::at`.
class Selection {
 public:
  /// A new array with `value` broadcast over the selection and converted to the array's type. It
  /// reuses the old array's memory when nothing else needs that. An element that is selected twice
  /// gets the later value.
  [[nodiscard]] NDArray set(const NDArrayOrScalar& value) const;
  /// The same with `value` added, once for each time that an element is selected: `np.add.at`.
  [[nodiscard]] NDArray add(const NDArrayOrScalar& value) const;
  /// The same with the smaller of each element and its values.
  [[nodiscard]] NDArray min(const NDArrayOrScalar& value) const;
  /// The same with the larger.
  [[nodiscard]] NDArray max(const NDArrayOrScalar& value) const;

 private:
  friend class NDArray;
  Selection(NDArray array, std::vector<Index> index)
      : array_(std::move(array)), index_(std::move(index)) {}

  NDArray array_;
  std::vector<Index> index_;
};

template <class... Rest>
Selection NDArray::at(const Index& first, const Rest&... rest) const {
  return at(std::vector<Index>{first, rest...});
}

/// Evaluates the array and formats it as NumPy's `print` does, in any locale.
std::string to_string(const NDArray& array, SourceLocation where = {});
/// Writes `to_string(array)`, or else floats as the stream's `std::fixed`, `std::scientific` and
/// `std::setprecision` ask. The default precision, 6, counts only with one of the first two.
std::ostream& operator<<(std::ostream& out, const NDArray& array);

}  // namespace lazuli
#pragma GCC visibility pop
