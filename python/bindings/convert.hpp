// Between Python's objects and lazuli's types.
#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/object.hpp"

namespace lazuli::python {

// Takes the package's function that makes an array of any other object, and its list of types.
void set_conversions(nb::handle as_array, const nb::list& dtypes);

// What `x[...] = value` stores. As in NumPy, a Python number or a list must fit the type.
nb::object assignable(nb::handle value, DType dtype);

// One of our numbers that has this type, or a Python int or float that a real type takes as it is.
template <Element T>
[[gnu::always_inline]] inline bool read_number(PyObject* object, T& number) {
  if (const Object* own = object_in(object)) {
    number = own->array.number.get<T>();
    return !own->array.cell && own->array.dtype() == dtype_of<T>;
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (PyFloat_CheckExact(object)) return number = static_cast<T>(PyFloat_AS_DOUBLE(object)), true;
  }
  if constexpr (std::is_floating_point_v<T> || detail::Integer<T>) {
    int overflow = 1;
    const std::int64_t whole =
        PyLong_CheckExact(object) ? PyLong_AsLongLongAndOverflow(object, &overflow) : 0;
    number = static_cast<T>(whole);
    if constexpr (detail::Integer<T>) overflow |= std::in_range<T>(whole) ? 0 : 1;
    return overflow == 0;
  }
  return false;
}

nb::object to_python(const Number& number);
nb::handle to_python(DType dtype);
DType dtype_in(nb::handle object);  // Unknown unless it is one of that list.

// Any object as an array. A Python number gives a weak one.
class Operand {
 public:
  explicit Operand(nb::handle object) : array_(array_in(object)) {
    if (array_ == nullptr) convert(object);
  }
  explicit Operand(const Array& array) : array_(&array) {}
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() = default;

  const Array& operator*() const { return *array_; }
  const Array* operator->() const { return array_; }
  // A Python integer that no type holds, which has become a float.
  [[nodiscard]] bool is_huge() const { return is_huge_; }
  // Whether it is no Python integer, or one that this type holds.
  [[nodiscard]] bool fits(DType dtype) const {
    return !array_->is_weak || array_->cell || array_->dtype() == dtype ||
           kind_of(dtype) != Kind::Integer || is_in_range(dtype);
  }
  void require_fit(DType dtype) const;

 private:
  void convert(nb::handle object);
  [[nodiscard]] bool is_in_range(DType dtype) const;

  std::optional<Array> own_;
  const Array* array_;
  bool is_huge_ = false;
};

// Lets another extension, which does not know Array, take and give arrays.
struct Opaque {
  NDArray value;
};

}  // namespace lazuli::python

namespace nanobind::detail {

template <>
struct type_caster<lazuli::python::Array> {
  using Value = lazuli::python::Array;
  template <class T>
  using Cast = Value&;
  static constexpr auto Name = const_name("ndarray");

  template <class T>
  static constexpr bool can_cast() {
    return true;
  }
  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    object = source;
    return lazuli::python::object_in(source) != nullptr;
  }
  explicit operator Value&() const { return *lazuli::python::array_in(object); }
  static handle from_cpp(Value array, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return lazuli::python::to_python(std::move(array)).release();
  }

  handle object;
};

template <>
struct type_caster<lazuli::NDArray> {
  NB_TYPE_CASTER(lazuli::NDArray, const_name("ndarray"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept;
  static handle from_cpp(lazuli::NDArray array, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return lazuli::python::to_python(lazuli::python::Array(std::move(array))).release();
  }
};

template <>
struct type_caster<lazuli::DType> {
  NB_TYPE_CASTER(lazuli::DType, const_name("dtype"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value = lazuli::python::dtype_in(source);
    return value != lazuli::DType::Unknown;
  }
  static handle from_cpp(lazuli::DType dtype, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return lazuli::python::to_python(dtype).inc_ref();
  }
};

template <>
struct type_caster<lazuli::Shape> {
  NB_TYPE_CASTER(lazuli::Shape, const_name("Sequence[int]"))

  bool from_python(handle source, std::uint8_t flags, cleanup_list* cleanup) noexcept {
    make_caster<std::vector<std::int64_t>> sizes;
    if (!sizes.from_python(source, flags, cleanup)) return false;
    value = sizes.value;
    return true;
  }
};

}  // namespace nanobind::detail
