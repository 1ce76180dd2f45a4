// The type `ndarray`: its attributes, its conversions and its memory.
#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include "lazuli/lazuli.hpp"
#include "python/bindings/indexing.hpp"
#include "python/bindings/parts.hpp"
#include "python/bindings/slots.hpp"

namespace lazuli::python {
namespace {

Array& self(PyObject* object) { return *array_in(object); }

PyObject* create(PyTypeObject* /*type*/, PyObject* arguments, PyObject* options) noexcept {
  return guarded<PyObject*>(nullptr, [&] {
    return PyObject_Call(nb::object(nb::module_::import_("lazuli").attr("empty")).ptr(), arguments,
                         options);
  });
}

nb::object only_element(const Array& x) {
  if (x.size() != 1)
    raise(PyExc_TypeError, "an array of the shape ", text_of(x.shape()), " is not one number");
  return to_python(x.item());
}

int truth(PyObject* x) noexcept {
  return guarded(-1, [&] {
    if (const Array& own = self(x); !own.cell)
      return with_type(own.dtype(), 0,
                       [&]<class T>(T zero) { return own.number.get<T>() != zero ? 1 : 0; });
    if (self(x).size() != 1)
      raise(PyExc_ValueError, "the truth of an array of the shape ", text_of(self(x).shape()),
            " is ambiguous; use any() or all()");
    return PyObject_IsTrue(only_element(self(x)).ptr());
  });
}

template <PyObject* (*Convert)(PyObject*)>
PyObject* converted(PyObject* x) noexcept {
  return guarded<PyObject*>(nullptr, [&] { return Convert(only_element(self(x)).ptr()); });
}

PyObject* index_of(PyObject* x) noexcept {
  return as_slot([&] { return as_index(self(x)); });
}

Py_ssize_t length(PyObject* x) noexcept {
  return guarded<Py_ssize_t>(-1, [&] {
    if (self(x).shape().empty()) raise(PyExc_TypeError, "an array with no axes has no len()");
    return self(x).shape()[0];
  });
}

PyObject* subscript(PyObject* x, PyObject* index) noexcept {
  return as_slot([&] { return get_item(self(x), index); });
}

PyObject* row(PyObject* x, Py_ssize_t position) noexcept {
  return as_slot([&] { return get_item(self(x), nb::int_(position)); });
}

int assign(PyObject* x, PyObject* index, PyObject* value) noexcept {
  return guarded(-1, [&] {
    if (value == nullptr) raise(PyExc_ValueError, "the elements of an array cannot be deleted");
    object_in(x)->resolve();
    set_item(*object_in(x), index, value);
    return 0;
  });
}

// An object with the buffer protocol and DLPack's, over the elements as they are now.
nb::object lend(const Array& x) {
  const SourceLocation where = caller();
  const NDArray value = x.value(where);
  DLManagedTensorVersioned* lent =
      unlocked([&] { return to_dlpack(value.to(Device::cpu(), where), where); });
  const nb::capsule owner(lent, [](void* held) noexcept {
    auto* tensor = static_cast<DLManagedTensorVersioned*>(held);
    tensor->deleter(tensor);
  });
  const DLTensor& tensor = lent->dl_tensor;
  const std::vector<std::size_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  static const std::max_align_t nothing{};
  return nb::cast(nb::ndarray<nb::array_api, nb::ro>(
      tensor.data != nullptr ? tensor.data : &nothing, shape.size(), shape.data(), owner, nullptr,
      {tensor.dtype.code, tensor.dtype.bits, 1}, nb::device::cpu::value));
}

int get_buffer(PyObject* x, Py_buffer* buffer, int flags) noexcept {
  buffer->obj = nullptr;
  const int result =
      guarded(-1, [&] { return PyObject_GetBuffer(lend(self(x)).ptr(), buffer, flags); });
  // NumPy's int64 is a long, and it takes a long long for another type.
  if (const std::string_view format =
          result == 0 && buffer->format != nullptr ? buffer->format : "";
      format == "q" || format == "Q")
    buffer->format = const_cast<char*>(format == "q" ? "l" : "L");
  // NumPy drops the error, and would start the work again.
  if (result != 0 && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) != 0) PyErr_SetInterrupt();
  return result;
}

Array copy_in(const nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>& source, DType dtype) {
  if (source.itemsize() != itemsize(dtype)) raise(PyExc_TypeError, "the elements are not ", dtype);
  const Shape shape(source.shape_ptr(), source.shape_ptr() + source.ndim());
  const SourceLocation where = caller();
  Array copied(from_bytes({static_cast<const std::byte*>(source.data()), source.nbytes()}, shape,
                          dtype, where));
  copied.access = Access::Writable;
  return copied;
}

// A list such as `[a[i], a[j], 0.0]`, from a loop over elements. Nothing for any other.
std::optional<Array> joined_numbers(const nb::sequence& items) {
  const Array* first = nb::len(items) > 0 ? array_in(items[0]) : nullptr;
  if (first == nullptr || !first->number.is_piecewise || Trace::current() != 0) return std::nullopt;
  const DType dtype = first->dtype();
  const Array joined(
      std::make_shared<Cell>(Shape{static_cast<std::int64_t>(nb::len(items))}, dtype), dtype);
  // Python's numbers have the default types here, whatever is beside them.
  const auto has_type = [&](nb::handle item) {
    return object_in(item) != nullptr ||
           dtype == (PyFloat_Check(item.ptr()) ? DType::Float64 : DType::Int64);
  };
  const bool are_numbers = with_type(dtype, false, [&]<class T>(T) {
    T* element = reinterpret_cast<T*>(joined.cell->elements_to_write());
    for (const nb::handle item : items) {
      if (!has_type(item) || !read_number(item.ptr(), *element++)) return false;
    }
    return true;
  });
  return are_numbers ? std::optional(joined) : std::nullopt;
}

nb::tuple tuple_of(const Shape& numbers) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(numbers)));
  for (std::size_t i = 0; i < numbers.size(); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  return tuple;
}

template <auto Read>
constexpr PyGetSetDef attribute(const char* name, const char* doc, setter set = nullptr) {
  const auto get = [](PyObject* x, void* /*closure*/) {
    return as_slot([&] { return nb::cast(Read(self(x))); });
  };
  return {name, get, set, doc, nullptr};
}

int set_shape(PyObject* x, PyObject* shape, void* /*closure*/) noexcept {
  return guarded(-1, [&] {
    if (shape == nullptr) raise(PyExc_AttributeError, "the shape cannot be deleted");
    const nb::handle given = shape;
    std::optional<Array> view = reshaped(self(x), nb::isinstance<nb::sequence>(given)
                                                      ? nb::cast<Shape>(given)
                                                      : Shape{nb::cast<std::int64_t>(given)});
    if (!view) raise(PyExc_AttributeError, "that shape needs a copy; use reshape");
    object_in(x)->become(std::move(*view));
    return 0;
  });
}

nb::object base_of(nb::handle object) {
  const Array& x = self(object.ptr());
  if (!x.cell || (!x.view && x.cell->source() == nullptr)) return nb::none();
  Array root = x.root();
  if (PyObject* owner = root.cell->owner)
    return owner == object.ptr() ? nb::none() : nb::borrow(owner);
  root.access = x.access;
  return to_python(std::move(root));
}

std::vector<PyType_Slot> all_slots() {
  using X = const Array&;
  static std::array attributes{
      attribute<[](X x) { return tuple_of(x.shape()); }>("shape", "The size along each axis.",
                                                         set_shape),
      attribute<[](X x) { return x.dtype(); }>("dtype", "The type of the elements."),
      attribute<[](X x) { return x.shape().size(); }>("ndim", "The number of axes."),
      attribute<[](X x) { return x.size(); }>("size", "The number of elements."),
      attribute<[](X x) { return (x.cell ? x.cell->device() : default_device()).name(); }>(
          "device", "The name of its device."),
      PyGetSetDef{}};
  std::vector slots = operator_slots();
  slots.insert(
      slots.end(),
      {slot(Py_tp_doc, const_cast<char*>(
                           "An array with NumPy's interface, whose ops are recorded and fused.")),
       slot(Py_tp_getset, attributes.data()), slot(Py_tp_new, create), slot(Py_nb_bool, truth),
       slot(Py_nb_int, converted<PyNumber_Long>), slot(Py_nb_float, converted<PyNumber_Float>),
       slot(Py_nb_index, index_of), slot(Py_mp_length, length), slot(Py_sq_length, length),
       slot(Py_sq_item, row), slot(Py_mp_subscript, subscript), slot(Py_mp_ass_subscript, assign),
       slot(Py_bf_getbuffer, get_buffer)});
  return slots;
}

void add_properties(nb::handle type) {
  using X = const Array&;
  const nb::handle property = reinterpret_cast<PyObject*>(&PyProperty_Type);
  const auto add = [&](const char* name, auto... accessors) {
    type.attr(name) = property(nb::cpp_function(accessors)...);
  };
  add("base", base_of);
  add("strides", [](X x) { return tuple_of(x.layout_in_root().strides); });
  add("_offset", [](X x) { return x.layout_in_root().offset; });
  add("_cell",
      [](X x) { return x.cell ? reinterpret_cast<std::uintptr_t>(x.root().cell.get()) : 0; });
  add("_is_linked", [](X x) { return x.cell && x.cell->source() != nullptr; });
  add("_writes", [](X x) { return x.cell ? x.cell->writes : 0; });
  add("_is_symbolic", [](X x) { return x.is_symbolic(); });
  add(
      "_is_weak", [](X x) { return x.is_weak; },
      [](Array& x, bool is_weak) { x.is_weak = is_weak; });
  add(
      "_access", [](X x) { return static_cast<int>(x.access); },
      [](nb::handle x, int access) {
        if (!self(x.ptr()).cell) object_in(x)->become(Array(self(x.ptr()).value(caller())));
        self(x.ptr()).access = static_cast<Access>(access);
      });
  type.attr("_item") = nb::cpp_function(only_element, nb::is_method());
}

Array linked(const Array& value, const Array& source, nb::object read, nb::object write,
             std::int64_t offset, const Shape& strides) {
  if (!source.cell || source.access == Access::Value) return value;
  if (strides.size() != value.shape().size()) raise(PyExc_ValueError, "each axis needs a stride");
  Array view(std::make_shared<Cell>(value, source, std::move(read), std::move(write),
                                    View{offset, value.shape(), strides}),
             value.dtype());
  view.access = source.access;
  return view;
}

void replace(nb::handle object, const Array& other) {
  const Array& x = self(object.ptr());
  x.require_writable();
  if (x.cell.use_count() > 1 || !base_of(object).is_none())
    raise(PyExc_ValueError, "the array shares its elements with a view");
  if (Trace::current() != 0) raise(PyExc_ValueError, "a traced array keeps its size");
  NDArray value = other.value(caller()), moved = x.cell->value();
  moved = value;  // Which takes it to the scope of the old one.
  object_in(object)->become(Array(std::move(value)));
}

}  // namespace

void bind_array(nb::module_& module) {
  module.attr("ndarray") = make_array_type(all_slots());
  add_properties(module.attr("ndarray"));
  module.def("set_conversions", set_conversions);
  module.def("linked", linked);
  module.def("replace", replace);
  module.def("root", [](const Array& x) { return x.cell ? x.root() : x; });
  module.def("exclusively", [](const Array& x, nb::handle work) {
    x.require_writable();
    const Writing writing(x);
    return work();
  });
  module.def("copy_in", copy_in);
  module.def("joined_numbers", joined_numbers);
  module.def("lend", lend);
  module.def("snapshot", snapshot);
  module.def("transposed", transposed);
  module.def("reshaped", reshaped);
  module.def("broadcast_view", broadcast_view);
  module.def("combine_at",
             [](const Array& x, nb::handle index, nb::handle value, const std::string& how) {
               combine_at(x, index, Operand(value), how);
             });
  nb::class_<Opaque>(module, "Opaque")
      .def(nb::init<NDArray>())
      .def("array", [](const Opaque& held) { return held.value; });
}

}  // namespace lazuli::python
