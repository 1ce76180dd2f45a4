// The operators of `ndarray`, and the calls of ufuncs.
#include "python/bindings/masked.hpp"
#include "python/bindings/parts.hpp"
#include "python/bindings/slots.hpp"

namespace lazuli::python {
namespace {

template <std::size_t Length>
struct Name {
  constexpr Name(const char (&given)[Length]) { std::copy_n(given, Length, text.data()); }
  std::array<char, Length> text{};
};

// Another type, such as a sparse matrix, may know what to do with an array.
bool is_foreign(PyObject* object) {
  if (object_in(object) != nullptr || PyFloat_Check(object) || PyLong_Check(object) ||
      PyComplex_Check(object) || PyList_Check(object) || PyTuple_Check(object) ||
      PyRange_Check(object))
    return false;
  return !nb::hasattr(object, "__array_interface__") ||
         nb::getattr(object, "__array_ufunc__", Py_True).is_none();
}

// As in `[0] * counts[3]`, which is Python's to do.
bool repeats(PyObject* count, PyObject* items) {
  if (!PyList_Check(items) && !PyTuple_Check(items)) return false;
  const Array& x = *array_in(count);
  return x.access == Access::Value && x.shape().empty() && is_integer(x.dtype());
}

// The commonest case in a loop over elements: numbers whose type the op keeps. Else a null object.
nb::object on_numbers(const Ufunc& ufunc, PyObject* a, PyObject* b) {
  const Object *left = object_in(a), *right = object_in(b), *own = left != nullptr ? left : right;
  if (own == nullptr || own->array.cell || own->array.is_weak) return {};
  const DType dtype = own->array.dtype();
  const auto function = own->deferred ? nullptr : routine_for(ufunc.simple, dtype).on_numbers;
  if (function == nullptr || (ufunc.rule == Ufunc::Rule::Logical && dtype != DType::Bool))
    return {};
  const bool is_piecewise =
      own->array.number.is_piecewise || (right != nullptr && right->array.number.is_piecewise);
  return nb::steal(with_type<PyObject*>(dtype, nullptr, [&]<class T>(T x) -> PyObject* {
    T y = x;
    if (!read_number(a, x) || !read_number(b, y)) return nullptr;
    return to_python(result_type(ufunc.simple, dtype), is_piecewise,
                     function(Words::of(x), Words::of(y)))
        .release()
        .ptr();
  }));
}

bool is_deferred(PyObject* object) {
  return object_in(object) != nullptr && object_in(object)->deferred;
}

// An op of one operand gets that twice.
nb::object on_arrays(const Ufunc& ufunc, PyObject* a, PyObject* b) {
  if (is_deferred(a) || is_deferred(b)) {
    if (nb::object result = apply_to_picked(ufunc, a, b)) return result;
  }
  return to_python(apply_to(ufunc, a, b));
}

nb::object compute(const Ufunc& ufunc, PyObject* a, PyObject* b) {
  nb::object number = on_numbers(ufunc, a, b);
  return number ? std::move(number) : on_arrays(ufunc, a, b);
}

[[gnu::noinline]] PyObject* binary_operator(const Ufunc& ufunc, PyObject* a, PyObject* b) noexcept {
  return as_slot([&]() -> nb::object {
    if (nb::object number = on_numbers(ufunc, a, b)) return number;
    if (is_foreign(a) || is_foreign(b) ||
        (ufunc.simple == Simple::Multiply && (repeats(a, b) || repeats(b, a))))
      return nb::not_implemented();
    return on_arrays(ufunc, a, b);
  });
}

[[gnu::noinline]] PyObject* assigning_operator(const Ufunc& ufunc, PyObject* a,
                                               PyObject* b) noexcept {
  if (object_in(a)->array.access == Access::Value) return binary_operator(ufunc, a, b);
  return as_slot([&]() -> nb::object {
    if (is_foreign(b)) return nb::not_implemented();
    if (!is_deferred(a) || !update_picked(ufunc, *object_in(a), b))
      store_result(*array_in(a), apply(ufunc, Operand(a), Operand(b)));
    return nb::borrow(a);
  });
}

template <Name kName>
const Ufunc& kUfunc = ufunc_named(kName.text.data());

template <Name kName>
PyObject* binary(PyObject* a, PyObject* b) noexcept {
  return binary_operator(kUfunc<kName>, a, b);
}

template <Name kName>
PyObject* in_place(PyObject* a, PyObject* b) noexcept {
  return assigning_operator(kUfunc<kName>, a, b);
}

template <Name kName>
PyObject* unary(PyObject* x) noexcept {
  return as_slot([&] { return compute(kUfunc<kName>, x, x); });
}

PyObject* product(PyObject* a, PyObject* b) noexcept {
  return as_slot([&]() -> nb::object {
    if (is_foreign(a) || is_foreign(b)) return nb::not_implemented();
    return to_python(multiply_matrices(Operand(a), Operand(b)));
  });
}

PyObject* product_in_place(PyObject* a, PyObject* b) noexcept {
  return as_slot([&]() -> nb::object {
    if (is_foreign(b)) return nb::not_implemented();
    store_result(*array_in(a), multiply_matrices(Operand(a), Operand(b)));
    return nb::borrow(a);
  });
}

template <auto Slot>
PyObject* without_modulus(PyObject* a, PyObject* b, PyObject* modulus) noexcept {
  return modulus == Py_None ? Slot(a, b) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* a, PyObject* b, int op) noexcept {
  static constexpr std::array kInOrder{binary<"less">,    binary<"less_equal">,
                                       binary<"equal">,   binary<"not_equal">,
                                       binary<"greater">, binary<"greater_equal">};
  if ((op == Py_EQ || op == Py_NE) && (b == Py_None || PyUnicode_Check(b) || PyBytes_Check(b))) {
    return as_slot([&] {
      return nb::module_::import_("lazuli").attr("full_like")(nb::handle(a), op == Py_NE, "?");
    });
  }
  return kInOrder[op](a, b);
}

template <Name kName>
void add_operator(std::vector<PyType_Slot>& slots, int plain, int assigning) {
  slots.push_back(slot(plain, binary<kName>));
  slots.push_back(slot(assigning, in_place<kName>));
}

// The base of the package's ufuncs. A call with options, or one that fails, goes to their `_call`.
struct Kernel {
  explicit Kernel(const std::string& name) : ufunc(&ufunc_named(name)) {}
  [[nodiscard]] Py_ssize_t operands() const { return ufunc->unary != nullptr ? 1 : 2; }

  static PyObject* call(PyObject* own, PyObject* arguments, PyObject* options) noexcept {
    const Kernel& kernel = *nb::inst_ptr<Kernel>(own);
    if (nb::inst_ready(own) && options == nullptr &&
        PyTuple_GET_SIZE(arguments) == kernel.operands()) {
      PyObject* result = as_slot([&] {
        return compute(*kernel.ufunc, PyTuple_GET_ITEM(arguments, 0),
                       PyTuple_GET_ITEM(arguments, kernel.operands() - 1));
      });
      if (result != nullptr || PyErr_ExceptionMatches(PyExc_TypeError) == 0) return result;
      PyErr_Clear();
    }
    return guarded<PyObject*>(nullptr, [&] {
      return PyObject_Call(nb::getattr(own, "_call").ptr(), arguments, options);
    });
  }

  const Ufunc* ufunc;
};

}  // namespace

std::vector<PyType_Slot> operator_slots() {
  std::vector slots{slot(Py_nb_power, without_modulus<binary<"power">>),
                    slot(Py_nb_inplace_power, without_modulus<in_place<"power">>),
                    slot(Py_nb_negative, unary<"negative">),
                    slot(Py_nb_positive, unary<"positive">),
                    slot(Py_nb_absolute, unary<"absolute">),
                    slot(Py_nb_invert, unary<"invert">),
                    slot(Py_tp_richcompare, compare),
                    slot(Py_nb_matrix_multiply, product),
                    slot(Py_nb_inplace_matrix_multiply, product_in_place)};
  add_operator<"add">(slots, Py_nb_add, Py_nb_inplace_add);
  add_operator<"subtract">(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_operator<"multiply">(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_operator<"divide">(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_operator<"floor_divide">(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_operator<"remainder">(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_operator<"bitwise_and">(slots, Py_nb_and, Py_nb_inplace_and);
  add_operator<"bitwise_or">(slots, Py_nb_or, Py_nb_inplace_or);
  add_operator<"bitwise_xor">(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_operator<"left_shift">(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_operator<"right_shift">(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  return slots;
}

void bind_ufuncs(nb::module_& module) {
  static const std::array slots{slot(Py_tp_call, Kernel::call), PyType_Slot{0, nullptr}};
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(slots.data()))
      .def(nb::init<const std::string&>());
  nb::dict kernels;
  for (const Ufunc& ufunc : all_ufuncs()) {
    const auto of_one = [&ufunc](nb::handle x) { return compute(ufunc, x.ptr(), x.ptr()); };
    const auto of_two = [&ufunc](nb::handle a, nb::handle b) {
      return compute(ufunc, a.ptr(), b.ptr());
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
  module.def("reduce_at_once",
             [](int fold, const Array& x) { return reduce_at_once(static_cast<Fold>(fold), x); });
  module.def("promote", promote);
  module.def("store_result", store_result);
}

}  // namespace lazuli::python
