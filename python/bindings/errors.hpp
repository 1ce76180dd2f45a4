// lazuli's errors as Python's usual exceptions.
#pragma once

#include <sstream>

#include "python/bindings/interpreter.hpp"

namespace lazuli::python {

// For `nb::register_exception_translator`.
void translate_error(const std::exception_ptr& error, void* payload);

[[noreturn]] void raise_text(PyObject* type, const std::string& text);

template <class... Parts>
[[noreturn]] void raise(PyObject* type, const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  raise_text(type, text.str());
}

// The body of a slot of a Python type. After an exception it gives `failed`, with the error set.
void set_current_error() noexcept;
template <class Result>
Result guarded(Result failed, const auto& body) noexcept {
  try {
    return body();
  } catch (...) {
    set_current_error();
    return failed;
  }
}

}  // namespace lazuli::python
