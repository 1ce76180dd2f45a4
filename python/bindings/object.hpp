// The objects of the type `ndarray`. It is a plain CPython type: a class of nanobind's enters each
// instance in a table, which costs as much as an op on two numbers.
#pragma once

#include "python/bindings/array.hpp"

namespace lazuli::python {

// An array whose shape is not known until it is computed. See masked.hpp.
struct Deferred {
  virtual ~Deferred() = default;
  virtual Array resolve() = 0;
};

struct Object {
  struct Head {
    PyObject object;
    PyObject* weak_references;
  } head;
  Array array;
  std::shared_ptr<Deferred> deferred;  // With this, there is no array yet.

  void resolve();
  // It stands for another array from now on.
  void become(Array other);
};

inline PyTypeObject* array_type = nullptr;
// Makes that type, with these slots besides those for its memory.
nb::handle make_array_type(std::vector<PyType_Slot> slots);

// Both give null for another kind of object.
inline Object* object_in(nb::handle object) {
  return Py_IS_TYPE(object.ptr(), array_type) ? reinterpret_cast<Object*>(object.ptr()) : nullptr;
}
inline Array* array_in(nb::handle object) {
  Object* own = object_in(object);
  if (own != nullptr && own->deferred) [[unlikely]]
    own->resolve();
  return own != nullptr ? &own->array : nullptr;
}

nb::object to_python(Array&& array);
nb::object to_python(DType dtype, bool is_piecewise, Words number);
nb::object to_python(std::shared_ptr<Deferred> deferred);

}  // namespace lazuli::python
