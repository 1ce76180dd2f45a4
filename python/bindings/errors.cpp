#include "python/bindings/errors.hpp"

#include "ir/fault.hpp"

namespace lazuli::python {
namespace {

nb::object type_for(Fault fault) {
  switch (fault) {
    case Fault::Type: return nb::borrow(PyExc_TypeError);
    case Fault::Index: return nb::borrow(PyExc_IndexError);
    case Fault::Axis: return nb::module_::import_("numpy.exceptions").attr("AxisError");
    case Fault::Overflow: return nb::borrow(PyExc_OverflowError);
    case Fault::Matrix: return nb::module_::import_("numpy.linalg").attr("LinAlgError");
    case Fault::Interrupt: return nb::borrow(PyExc_KeyboardInterrupt);
    default: return nb::borrow(PyExc_SystemError);
  }
}

nb::str text_of(const std::string& message) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
}

}  // namespace

void translate_error(const std::exception_ptr& error, void* /*payload*/) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfMemory& lack) {
    PyErr_SetObject(PyExc_MemoryError, text_of(lack.what()).ptr());
  } catch (const detail::FaultError& known) {
    if (PyErr_CheckSignals() == 0)
      PyErr_SetObject(type_for(known.fault).ptr(), text_of(known.what()).ptr());
  } catch (const detail::SystemError& refusal) {
    PyErr_SetObject(PyExc_OSError,
                    nb::make_tuple(refusal.code.value(), text_of(refusal.what())).ptr());
  } catch (const Error& other) {
    PyErr_SetObject(PyExc_ValueError, text_of(other.what()).ptr());
  }
}

void raise_text(PyObject* type, const std::string& text) {
  PyErr_SetObject(type, text_of(text).ptr());
  throw nb::python_error();
}

void set_current_error() noexcept {
  try {
    translate_error(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  }
}

}  // namespace lazuli::python
