// The functions that CPython calls directly, which cost a fraction of what methods do.
#pragma once

#include "python/bindings/convert.hpp"
#include "python/bindings/errors.hpp"

namespace lazuli::python {

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

// The body of one that returns an object.
PyObject* as_slot(const auto& body) noexcept {
  return guarded<PyObject*>(nullptr, [&] { return body().release().ptr(); });
}

// Those of `ndarray`'s arithmetic and comparisons.
std::vector<PyType_Slot> operator_slots();

}  // namespace lazuli::python
