#include "python/bindings/object.hpp"

#include <structmember.h>

#include <array>

#include "lazuli/error.hpp"

namespace lazuli::python {
namespace {

// A deferred array holds all that it is picked from, which may be far larger. So only the latest
// wait.
constexpr std::size_t kMostWaiting = 8;
std::vector<Object*> waiting;

void resolve_oldest() {
  Object* oldest = waiting.front();
  const nb::object alive = nb::borrow(&oldest->head.object);
  std::erase(waiting, oldest);
  try {
    oldest->resolve();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Its first use gets the same error.
  }
}

template <class... Arguments>
Object* allocate(Arguments&&... arguments) {
  auto* own = static_cast<Object*>(PyObject_Malloc(sizeof(Object)));
  if (own == nullptr) throw std::bad_alloc();
  PyObject_Init(&own->head.object, array_type);
  own->head.weak_references = nullptr;
  std::construct_at(&own->array, std::forward<Arguments>(arguments)...);
  std::construct_at(&own->deferred);
  return own;
}

void claim_cell(Object& own) {
  Cell* cell = own.array.cell.get();
  if (cell != nullptr && !own.array.view && cell->owner == nullptr) cell->owner = &own.head.object;
}

void leave_cell(Object& own) {
  if (own.array.cell && own.array.cell->owner == &own.head.object) own.array.cell->owner = nullptr;
}

void deallocate(PyObject* object) {
  auto* own = reinterpret_cast<Object*>(object);
  leave_cell(*own);
  if (own->deferred) std::erase(waiting, own);
  if (own->head.weak_references != nullptr) PyObject_ClearWeakRefs(object);
  std::destroy_at(own);
  PyObject_Free(object);
  Py_DECREF(array_type);
}

}  // namespace

void Object::resolve() {
  // Other threads run meanwhile, and may resolve it, or replace it.
  while (const std::shared_ptr<Deferred> held = deferred) {
    Array result = held->resolve();
    if (deferred != held) continue;
    deferred = nullptr;
    std::erase(waiting, this);
    become(std::move(result));
  }
}

void Object::become(Array other) {
  if (other.cell != array.cell) leave_cell(*this);
  array = std::move(other);
  claim_cell(*this);
}

nb::handle make_array_type(std::vector<PyType_Slot> slots) {
  static std::array<PyMemberDef, 2> members{
      {{"__weaklistoffset__", T_PYSSIZET, offsetof(Object::Head, weak_references), READONLY,
        nullptr}}};
  slots.push_back({Py_tp_members, members.data()});
  slots.push_back({Py_tp_dealloc, reinterpret_cast<void*>(deallocate)});
  slots.push_back({0, nullptr});
  PyType_Spec specification{"lazuli.ndarray", sizeof(Object), 0, Py_TPFLAGS_DEFAULT, slots.data()};
  PyObject* type = PyType_FromSpec(&specification);
  if (type == nullptr) throw nb::python_error();
  array_type = reinterpret_cast<PyTypeObject*>(type);
  return type;
}

nb::object to_python(Array&& array) {
  Object* own = allocate(std::move(array));
  claim_cell(*own);
  return nb::steal(&own->head.object);
}

nb::object to_python(DType dtype, bool is_piecewise, Words number) {
  return nb::steal(&allocate(dtype, is_piecewise, number)->head.object);
}

nb::object to_python(std::shared_ptr<Deferred> deferred) {
  const bool waits = Trace::current() == 0;
  while (waits && waiting.size() >= kMostWaiting) resolve_oldest();
  Object* own = allocate(nullptr, DType::Unknown);
  nb::object object = nb::steal(&own->head.object);
  own->deferred = std::move(deferred);
  if (waits) waiting.push_back(own);
  return object;
}

}  // namespace lazuli::python
