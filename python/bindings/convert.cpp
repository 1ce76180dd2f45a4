#include "python/bindings/convert.hpp"

#include <nanobind/stl/complex.h>

#include "python/bindings/errors.hpp"

namespace lazuli::python {
namespace {

// They last as long as the process.
nb::handle converter, numpy_double;
std::vector<nb::handle> python_dtypes;

}  // namespace

void set_conversions(nb::handle as_array, const nb::list& dtypes) {
  converter = as_array.inc_ref();
  for (const nb::handle dtype : dtypes) python_dtypes.push_back(dtype.inc_ref());
  numpy_double = nb::object(to_python(DType::Float64).attr("type")).release();
}

nb::object assignable(nb::handle value, DType dtype) {
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) return converter(value, dtype);
  if (PyFloat_Check(value.ptr()) && kind_of(dtype) == Kind::Integer) return nb::int_(value);
  return nb::borrow(value);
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
  using namespace lazuli::python;
  const Object* own = object_in(source);
  if (own == nullptr) return false;
  lazuli::NDArray converted;
  try {
    const Array& x = *array_in(source);
    converted = x.value(x.cell && !x.view ? lazuli::SourceLocation::unknown() : caller());
  } catch (const std::exception&) {
    // The call that uses it reports an array that is closed.
    if (own->deferred || !own->array.cell) return false;
    converted = own->array.root().cell->value();
    if (converted.is_valid()) return false;
  }
  value = std::move(converted);
  return true;
}
