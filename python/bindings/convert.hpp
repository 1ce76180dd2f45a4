// Between Python's objects and lazuli's types.
#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bindings/array.hpp"

namespace lazuli::python {

// Takes the package's function that makes an array of any other object, and its list of types.
void set_conversions(nb::handle array_type, nb::handle as_array, const nb::list& dtypes);

Array* array_in(nb::handle object);  // Null for another kind of object.
nb::object to_python(Array&& array);
nb::object to_python(const Number& number);
nb::handle to_python(DType dtype);
DType dtype_in(nb::handle object);  // Unknown unless it is one of that list.

// Any object as an array. A Python number gives a weak one.
class Operand {
 public:
  explicit Operand(nb::handle object) : array_(array_in(object)) {
    if (array_ == nullptr) convert(object);
  }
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
