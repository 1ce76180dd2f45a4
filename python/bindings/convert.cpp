#include "python/bindings/convert.hpp"

#include <nanobind/stl/complex.h>

#include "python/bindings/errors.hpp"

namespace lazuli::python {
namespace {

// They last as long as the process.
nb::handle array_class, converter, numpy_double;
std::vector<nb::handle> python_dtypes;

// nanobind enters each instance in a table, which costs as much as an op on two numbers. So objects
// that have died wait here, and keep their entries.
std::array<PyObject*, 32> spare_objects;
std::size_t spare_count = 0;
destructor deallocate_for_good = nullptr;

void deallocate(PyObject* object) {
  Array* array = array_in(object);
  if (array == nullptr || spare_count == spare_objects.size()) return deallocate_for_good(object);
  const Array old = std::move(*array);
  spare_objects[spare_count++] = object;
}

}  // namespace

void set_conversions(nb::handle array_type, nb::handle as_array, const nb::list& dtypes) {
  array_class = array_type;
  deallocate_for_good =
      std::exchange(reinterpret_cast<PyTypeObject*>(array_type.ptr())->tp_dealloc, deallocate);
  converter = as_array.inc_ref();
  for (const nb::handle dtype : dtypes) python_dtypes.push_back(dtype.inc_ref());
  numpy_double = nb::object(to_python(DType::Float64).attr("type")).release();
}

Array* array_in(nb::handle object) {
  return object.type().is(array_class) && nb::inst_ready(object) ? nb::inst_ptr<Array>(object)
                                                                 : nullptr;
}

nb::object to_python(Array&& array) {
  if (spare_count > 0) {
    PyObject* spare = spare_objects[--spare_count];
    Py_SET_REFCNT(spare, 1);
    *nb::inst_ptr<Array>(spare) = std::move(array);
    return nb::steal(spare);
  }
  nb::object object = nb::inst_alloc(array_class);
  std::construct_at(nb::inst_ptr<Array>(object), std::move(array));
  nb::inst_mark_ready(object);
  return object;
}

nb::object to_python(const Number& number) {
  return with_type(number.dtype, nb::object(),
                   [&]<class T>(T) { return nb::cast(number.get<T>()); });
}

nb::handle to_python(DType dtype) { return python_dtypes.at(static_cast<std::size_t>(dtype)); }

DType dtype_in(nb::handle object) {
  for (std::size_t id = 0; id < python_dtypes.size(); ++id) {
    if (object.is(python_dtypes[id])) return dtype_from_id(static_cast<int>(id));
  }
  return DType::Unknown;
}

void Operand::convert(nb::handle object) {
  PyObject* const raw = object.ptr();
  const auto weak = [&](auto value) { own_.emplace(Number::of(value)).is_weak = true; };
  if (PyFloat_CheckExact(raw)) {
    weak(PyFloat_AS_DOUBLE(raw));
  } else if (PyBool_Check(raw)) {
    weak(raw == Py_True);
  } else if (PyLong_Check(raw)) {
    int overflow = 0;
    weak(std::int64_t{PyLong_AsLongLongAndOverflow(raw, &overflow)});
    if (std::uint64_t large = 0; overflow != 0) {
      is_huge_ = !nb::try_cast(object, large);
      is_huge_ ? weak(static_cast<double>(nb::float_(object))) : weak(large);
    }
  } else if (PyComplex_CheckExact(raw)) {
    weak(nb::cast<std::complex<double>>(object));
  } else if (object.type().is(numpy_double)) {
    own_.emplace(Number::of(PyFloat_AS_DOUBLE(raw)));
  } else {
    own_ = *array_in(converter(object));
    if (own_->shape().empty() && has_cpp_type(own_->dtype())) own_ = Array(own_->item());
  }
  array_ = &*own_;
}

bool Operand::is_in_range(DType dtype) const {
  if (kind_of(array_->dtype()) != Kind::Integer) return !is_huge_;
  static const auto all_limits = [] {
    std::vector<IntegerInfo> all;
    for (const DType each : all_dtypes())
      all.push_back(is_integer(each) ? iinfo(each) : IntegerInfo{});
    return all;
  }();
  const IntegerInfo& limits = all_limits[static_cast<std::size_t>(dtype)];
  if (array_->dtype() == DType::UInt64) return array_->number.get<std::uint64_t>() <= limits.max;
  const auto value = array_->number.get<std::int64_t>();
  return value >= limits.min && std::cmp_less_equal(value, limits.max);
}

void Operand::require_fit(DType dtype) const {
  if (!fits(dtype))
    raise(PyExc_OverflowError, "the Python integer ", nb::str(to_python(array_->number)).c_str(),
          " is out of bounds for ", dtype);
}

}  // namespace lazuli::python

bool nanobind::detail::type_caster<lazuli::NDArray>::from_python(
    handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
  const lazuli::python::Array* array = lazuli::python::array_in(source);
  if (array == nullptr) return false;
  std::destroy_at(&value);
  try {
    std::construct_at(&value,
                      array->value(array->cell && !array->view ? lazuli::SourceLocation::unknown()
                                                               : lazuli::python::caller()));
  } catch (const std::exception&) {
    // A view of a closed array. The call that uses that array reports it.
    std::construct_at(&value, array->cell ? array->cell->value() : lazuli::NDArray());
  }
  return true;
}
