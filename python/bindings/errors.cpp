#include "python/bindings/errors.hpp"

#include <array>
#include <cerrno>
#include <cstring>

#include "lazuli/error.hpp"

namespace lazuli::python {
namespace {

struct Cause {
  std::string_view words;
  const char* module;
  const char* type;
};

// C++ has one type of error, whose message gives the cause. The first of these that it has decides.
constexpr auto kCauses = std::to_array<Cause>({
    {"internal error", "builtins", "SystemError"},
    {"was interrupted", "builtins", "KeyboardInterrupt"},
    {"was closed with its ResourceScope", "builtins", "ValueError"},
    {"so it has no value", "builtins", "TypeError"},
    {"cannot take", "builtins", "TypeError"},
    {"do not convert", "builtins", "TypeError"},
    {"is singular", "numpy.linalg", "LinAlgError"},
    {"not positive definite", "numpy.linalg", "LinAlgError"},
    {"square", "numpy.linalg", "LinAlgError"},
    {"has no matrix", "numpy.linalg", "LinAlgError"},
    {"is out of range for the shape", "numpy.exceptions", "AxisError"},
    {"out of range for an axis", "builtins", "IndexError"},
    {"indices are too many", "builtins", "IndexError"},
    {"indices must be", "builtins", "IndexError"},
    {"the mask", "builtins", "IndexError"},
    {"does not fit", "builtins", "OverflowError"},
});

nb::str text_of(const std::string& message) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
}

void set_error(const Error& error) {
  const std::string message = error.what();
  if (PyErr_CheckSignals() != 0) return;
  for (const int number : {ENOENT, EACCES, EISDIR, ENOTDIR, ENOSPC, EROFS}) {
    if (message.find(std::strerror(number)) != std::string::npos)
      return PyErr_SetObject(PyExc_OSError, nb::make_tuple(number, text_of(message)).ptr());
  }
  nb::object type = nb::borrow(PyExc_ValueError);
  for (const Cause& cause : kCauses) {
    if (message.find(cause.words) == std::string::npos) continue;
    type = nb::module_::import_(cause.module).attr(cause.type);
    break;
  }
  PyErr_SetObject(type.ptr(), text_of(message).ptr());
}

}  // namespace

void translate_error(const std::exception_ptr& error, void* /*payload*/) {
  try {
    std::rethrow_exception(error);
  } catch (const OutOfMemory& lack) {
    PyErr_SetObject(PyExc_MemoryError, text_of(lack.what()).ptr());
  } catch (const Error& other) {
    set_error(other);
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
