// The type `ndarray`. Its operators are slots, which cost a fraction of what methods do.
#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include "lazuli/lazuli.hpp"
#include "python/bindings/errors.hpp"
#include "python/bindings/indexing.hpp"
#include "python/bindings/parts.hpp"
#include "python/bindings/ufuncs.hpp"

namespace lazuli::python {
namespace {

template <std::size_t Length>
struct Name {
  constexpr Name(const char (&given)[Length]) { std::copy_n(given, Length, text.data()); }
  std::array<char, Length> text{};
};

PyObject* as_slot(const auto& body) noexcept {
  return guarded<PyObject*>(nullptr, [&] { return body().release().ptr(); });
}

Array& self(PyObject* object) {
  Array* array = array_in(object);
  if (array == nullptr) raise(PyExc_TypeError, "the array was never initialised");
  return *array;
}

// Another type, such as a sparse matrix, may know what to do with an array.
bool is_foreign(PyObject* object) {
  if (array_in(object) != nullptr || PyFloat_Check(object) || PyLong_Check(object) ||
      PyComplex_Check(object) || PyList_Check(object) || PyTuple_Check(object) ||
      PyRange_Check(object))
    return false;
  return !nb::hasattr(object, "__array_interface__") ||
         nb::getattr(object, "__array_ufunc__", Py_True).is_none();
}

// As in `[0] * counts[3]`, which is Python's to do.
bool repeats(PyObject* count, PyObject* items) {
  if (!PyList_Check(items) && !PyTuple_Check(items)) return false;
  const Array& x = self(count);
  return x.access == Access::Value && x.shape().empty() && is_integer(x.dtype());
}

template <Name kName>
Array compute(PyObject* a, PyObject* b) {
  if constexpr (std::string_view(kName.text.data()) == "matmul") {
    return multiply_matrices(Operand(a), Operand(b));
  } else {
    static const Ufunc& ufunc = ufunc_named(kName.text.data());
    return apply(ufunc, Operand(a), Operand(b));
  }
}

template <Name kName>
PyObject* binary(PyObject* a, PyObject* b) noexcept {
  return as_slot([&]() -> nb::object {
    if (is_foreign(a) || is_foreign(b)) return nb::not_implemented();
    if constexpr (std::string_view(kName.text.data()) == "multiply") {
      if (repeats(a, b) || repeats(b, a)) return nb::not_implemented();
    }
    return to_python(compute<kName>(a, b));
  });
}

template <Name kName>
PyObject* in_place(PyObject* a, PyObject* b) noexcept {
  return as_slot([&]() -> nb::object {
    if (self(a).access == Access::Value || is_foreign(b)) return nb::not_implemented();
    store_result(self(a), compute<kName>(a, b));
    return nb::borrow(a);
  });
}

template <auto Slot>
PyObject* without_modulus(PyObject* a, PyObject* b, PyObject* modulus) noexcept {
  return modulus == Py_None ? Slot(a, b) : Py_NewRef(Py_NotImplemented);
}

template <Name kName>
PyObject* unary(PyObject* x) noexcept {
  static const Ufunc& ufunc = ufunc_named(kName.text.data());
  return as_slot([&] { return to_python(apply(ufunc, Operand(x))); });
}

PyObject* compare(PyObject* a, PyObject* b, int op) noexcept {
  static constexpr std::array kInOrder{binary<"less">,    binary<"less_equal">,
                                       binary<"equal">,   binary<"not_equal">,
                                       binary<"greater">, binary<"greater_equal">};
  return kInOrder[op](a, b);
}

nb::object only_element(const Array& x) {
  if (x.size() != 1)
    raise(PyExc_TypeError, "an array of the shape ", text_of(x.shape()), " is not one number");
  return to_python(x.item());
}

int truth(PyObject* x) noexcept {
  return guarded(-1, [&] {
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
  return as_slot([&] { return to_python(get_item(self(x), index)); });
}

PyObject* row(PyObject* x, Py_ssize_t position) noexcept {
  return as_slot([&] { return to_python(get_item(self(x), nb::int_(position))); });
}

int assign(PyObject* x, PyObject* index, PyObject* value) noexcept {
  return guarded(-1, [&] {
    if (value == nullptr) raise(PyExc_ValueError, "the elements of an array cannot be deleted");
    set_item(self(x), index, Operand(value));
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

nb::tuple tuple_of(const Shape& numbers) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(numbers)));
  for (std::size_t i = 0; i < numbers.size(); ++i)
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  return tuple;
}

// With the same elements now, but a cell of its own.
Array snapshot(const Array& x) {
  const bool is_small =
      x.cell && x.cell->is_piecewise() && !x.shape().empty() && x.size() <= kLargestPiece;
  if (is_small && has_cpp_type(x.dtype()) && Trace::current() == 0) {
    const Array copied(std::make_shared<Cell>(x.shape(), x.dtype()), x.dtype());
    if (write_at_once(copied, x)) return copied;
  }
  const NDArray value = x.value(caller());
  Array copied(value.to(value.device()));  // A new handle, in the current scope.
  copied.access = Access::Writable;
  return copied;
}

template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}

template <Name kName>
void add_operator(std::vector<PyType_Slot>& slots, int plain, int assigning) {
  slots.push_back(slot(plain, binary<kName>));
  slots.push_back(slot(assigning, in_place<kName>));
}

std::vector<PyType_Slot> all_slots() {
  std::vector slots{slot(Py_nb_power, without_modulus<binary<"power">>),
                    slot(Py_nb_inplace_power, without_modulus<in_place<"power">>),
                    slot(Py_nb_negative, unary<"negative">),
                    slot(Py_nb_positive, unary<"positive">),
                    slot(Py_nb_absolute, unary<"absolute">),
                    slot(Py_nb_invert, unary<"invert">),
                    slot(Py_tp_richcompare, compare),
                    slot(Py_nb_bool, truth),
                    slot(Py_nb_int, converted<PyNumber_Long>),
                    slot(Py_nb_float, converted<PyNumber_Float>),
                    slot(Py_nb_index, index_of),
                    slot(Py_mp_length, length),
                    slot(Py_sq_length, length),
                    slot(Py_sq_item, row),
                    slot(Py_mp_subscript, subscript),
                    slot(Py_mp_ass_subscript, assign),
                    slot(Py_bf_getbuffer, get_buffer)};
  add_operator<"add">(slots, Py_nb_add, Py_nb_inplace_add);
  add_operator<"subtract">(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_operator<"multiply">(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_operator<"divide">(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_operator<"floor_divide">(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_operator<"remainder">(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_operator<"matmul">(slots, Py_nb_matrix_multiply, Py_nb_inplace_matrix_multiply);
  add_operator<"bitwise_and">(slots, Py_nb_and, Py_nb_inplace_and);
  add_operator<"bitwise_or">(slots, Py_nb_or, Py_nb_inplace_or);
  add_operator<"bitwise_xor">(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_operator<"left_shift">(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_operator<"right_shift">(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  slots.push_back({0, nullptr});
  return slots;
}

// The base of the package's ufuncs. A call with options, or one that fails, goes to their `_call`.
struct Kernel {
  explicit Kernel(const std::string& name) : ufunc(&ufunc_named(name)) {}
  [[nodiscard]] Py_ssize_t operands() const { return ufunc->unary != nullptr ? 1 : 2; }

  [[nodiscard]] nb::object compute(PyObject* arguments) const {
    const Operand first(PyTuple_GET_ITEM(arguments, 0));
    if (operands() == 1) return to_python(apply(*ufunc, first));
    return to_python(apply(*ufunc, first, Operand(PyTuple_GET_ITEM(arguments, 1))));
  }

  static PyObject* call(PyObject* own, PyObject* arguments, PyObject* options) noexcept {
    const Kernel& kernel = *nb::inst_ptr<Kernel>(own);
    if (nb::inst_ready(own) && options == nullptr &&
        PyTuple_GET_SIZE(arguments) == kernel.operands()) {
      PyObject* result = as_slot([&] { return kernel.compute(arguments); });
      if (result != nullptr || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return result;
      PyErr_Clear();
    }
    return guarded<PyObject*>(nullptr, [&] {
      return PyObject_Call(nb::getattr(own, "_call").ptr(), arguments, options);
    });
  }

  const Ufunc* ufunc;
};

void bind_ufuncs(nb::module_& module) {
  static const std::array slots{slot(Py_tp_call, Kernel::call), PyType_Slot{0, nullptr}};
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(slots.data()))
      .def(nb::init<const std::string&>());
  nb::dict kernels;
  for (const Ufunc& ufunc : all_ufuncs()) {
    const auto of_one = [&ufunc](nb::handle x) { return to_python(apply(ufunc, Operand(x))); };
    const auto of_two = [&ufunc](nb::handle a, nb::handle b) {
      return to_python(apply(ufunc, Operand(a), Operand(b)));
    };
    kernels[nb::str(ufunc.name.data(), ufunc.name.size())] =
        ufunc.unary != nullptr ? nb::make_tuple(1, nb::cpp_function(of_one))
                               : nb::make_tuple(2, nb::cpp_function(of_two));
  }
  module.attr("kernels") = kernels;
  module.def("matmul",
             [](nb::handle a, nb::handle b) { return multiply_matrices(Operand(a), Operand(b)); });
  module.def("where", [](nb::handle condition, nb::handle a, nb::handle b) {
    return select(Operand(condition), Operand(a), Operand(b));
  });
  module.def("promote", promote);
  module.def("store_result", store_result);
}

}  // namespace

void bind_array(nb::module_& module) {
  static const std::vector<PyType_Slot> slots = all_slots();
  const nb::handle type =
      nb::class_<Array>(module, "ndarray", nb::type_slots(slots.data()), nb::is_final(),

                        "An array with NumPy's interface, whose ops are recorded and fused.")
          .def(
              "__init__",
              [](Array* blank, nb::handle shape, nb::handle dtype) {
                std::construct_at(
                    blank, *Operand(nb::module_::import_("lazuli").attr("empty")(shape, dtype)));
              },
              nb::arg("shape"), nb::arg("dtype") = nb::none())
          .def_prop_rw(
              "shape", [](const Array& x) { return tuple_of(x.shape()); },
              [](Array& x, nb::handle shape) {
                std::optional<Array> view = reshaped(x, nb::isinstance<nb::sequence>(shape)
                                                            ? nb::cast<Shape>(shape)
                                                            : Shape{nb::cast<std::int64_t>(shape)});
                if (!view) raise(PyExc_AttributeError, "that shape needs a copy; use reshape");
                x = std::move(*view);
              })
          .def_prop_ro("dtype", &Array::dtype)
          .def_prop_ro("ndim", [](const Array& x) { return x.shape().size(); })
          .def_prop_ro("size", &Array::size)
          .def_prop_ro(
              "device",
              [](const Array& x) { return (x.cell ? x.cell->device() : default_device()).name(); })
          .def_prop_ro("_strides", [](const Array& x) { return tuple_of(x.layout().strides); })
          .def_prop_ro(
              "_cell",
              [](const Array& x) { return reinterpret_cast<std::uintptr_t>(x.cell.get()); })
          .def_prop_ro("_offset", [](const Array& x) { return x.layout().offset; })
          .def_prop_ro("_writes", [](const Array& x) { return x.cell ? x.cell->writes : 0; })
          .def_prop_ro("_is_symbolic", &Array::is_symbolic)
          .def_prop_rw(
              "_access", [](const Array& x) { return static_cast<int>(x.access); },
              [](Array& x, int access) {
                if (!x.cell) x = Array(x.value(caller()));
                x.access = static_cast<Access>(access);
              })
          .def_rw("_is_weak", &Array::is_weak)
          .def("_item", only_element);
  module.def("set_conversions", [type](nb::handle as_array, const nb::list& dtypes) {
    set_conversions(type, as_array, dtypes);
  });
  module.def("copy_in", copy_in);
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
  bind_ufuncs(module);
}

}  // namespace lazuli::python
