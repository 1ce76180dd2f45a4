// `compile`, the transforms and the loops, on functions of lists of arrays. The package takes
// containers apart, and puts them together again.
#include <mutex>

#include "lazuli/lazuli.hpp"
#include "python/bindings/parts.hpp"

namespace lazuli::python {
namespace {

using Arrays = std::vector<NDArray>;

// `form` is the package's number for the containers around the arrays.
struct Traced {
  Arrays arrays;
  std::int64_t form = 0;
};

}  // namespace
}  // namespace lazuli::python

template <>
struct lazuli::Members<lazuli::python::Traced> {
  static auto of(auto& traced) { return std::tie(traced.arrays); }
};

namespace lazuli::python {
namespace {

enum class Runs : std::uint8_t { Once, Often };

// From a thread that has let go of the interpreter. The arguments' cells belong to the new trace.
template <Runs kRuns, class Result = Arrays>
Result trace(nb::handle function, const auto&... arguments) {
  const nb::gil_scoped_acquire lock;
  const Trace tracing(kRuns == Runs::Often);
  return nb::cast<Result>(function(arguments...));
}

template <Runs kRuns = Runs::Once>
auto traced(nb::handle function) {
  return [function](const Arrays& arrays) { return trace<kRuns>(function, arrays); };
}

NDArray counter_of(const NDArrayOrScalar& i) { return full({}, i, DType::Int64); }

// A node may drop its rule under one of lazuli's locks, where it must not wait for Python's.
std::shared_ptr<PyObject> held_by_nodes(nb::handle function) {
  static auto& dropped = *new std::vector<PyObject*>;
  static std::mutex mutex;
  std::vector<PyObject*> old;
  {
    const std::scoped_lock lock(mutex);
    old.swap(dropped);
  }
  for (PyObject* object : old) Py_DECREF(object);
  return {function.inc_ref().ptr(), [](PyObject* object) {
            const std::scoped_lock lock(mutex);
            dropped.push_back(object);
          }};
}

// It holds no Python object, so the one that holds it can be collected.
class Plans {
 public:
  using Form = std::array<std::int64_t, 1>;

  // `tracer(form, arrays)` returns the result's arrays and form.
  Traced run(nb::handle tracer, std::int64_t form, const Arrays& arrays) const {
    const Unlocked unlock;
    tracer_ = tracer.ptr();
    return compiled_(arrays, Form{form});
  }

  // The same for arguments that are all arrays, with the form 0. A result of that form is one
  // array.
  nb::object run_plain(nb::handle tracer, const nb::tuple& arguments) const {
    Arrays arrays;
    arrays.reserve(arguments.size());
    for (const nb::handle argument : arguments) {
      const Array* x = array_in(argument);
      if (x == nullptr || x->is_weak || (x->shape().empty() && x->access != Access::Value))
        return nb::none();
      arrays.push_back(x->value(SourceLocation::unknown()));
    }
    Traced result = run(tracer, 0, arrays);
    if (result.form == 0) return to_python(Array(std::move(result.arrays[0])));
    return nb::make_tuple(result.arrays, result.form);
  }

 private:
  static Traced call_tracer(const Arrays& arrays, const Form& form) {
    auto [results, number] =
        trace<Runs::Often, std::pair<Arrays, std::int64_t>>(tracer_, form[0], arrays);
    return {std::move(results), number};
  }

  static inline thread_local PyObject* tracer_ = nullptr;
  Compiled<decltype(&call_tracer)> compiled_{&call_tracer};
};

// Without the interpreter's lock, and with the caller's line.
auto at_caller(const auto& work) {
  const SourceLocation where = caller();
  const Unlocked unlock;
  return work(where);
}

void bind_derivatives(nb::module_& module) {
  module.def("value_and_grad", [](nb::handle function, const Arrays& x) {
    const auto with_loss_first = [&](const Arrays& arrays) {
      const Arrays all = trace<Runs::Once>(function, arrays);
      return std::pair(all.at(0), Arrays(all.begin() + 1, all.end()));
    };
    return at_caller(
        [&](SourceLocation where) { return value_and_grad(with_loss_first, where)(x); });
  });
  module.def("vjp", [](nb::handle function, const Arrays& x, const Arrays& cotangents) {
    return at_caller(
        [&](SourceLocation where) { return vjp(traced(function), x, cotangents, where); });
  });
  module.def("jvp", [](nb::handle function, const Arrays& x, const Arrays& tangents) {
    return at_caller(
        [&](SourceLocation where) { return jvp(traced(function), x, tangents, where); });
  });
  module.def("vmap", [](nb::handle function, const Arrays& x, int out_axis) {
    return at_caller(
        [&](SourceLocation where) { return vmap(traced(function), 0, out_axis, where)(x); });
  });
  module.def("custom_vjp", [](nb::handle function, nb::handle rule, const Arrays& x) {
    const auto pull_back = [held = held_by_nodes(rule)](const Arrays& in, const Arrays& out,
                                                        const Arrays& cotangents) {
      return trace<Runs::Once>(held.get(), in, out, cotangents);
    };
    return at_caller(
        [&](SourceLocation where) { return custom_vjp(traced(function), pull_back, where)(x); });
  });
  module.def("stop_gradient", [](const Arrays& x) { return stop_gradient(x); });
  module.def("checkpoint", [](nb::handle function, const Arrays& x) {
    return at_caller([&](SourceLocation where) { return checkpoint(traced(function), where)(x); });
  });
}

void bind_loops(nb::module_& module) {
  using Pair = std::pair<Arrays, Arrays>;
  module.def("scan", [](nb::handle body, const Arrays& state, const Arrays& xs) {
    const auto step = [&](const Arrays& own, const Arrays& x) {
      return trace<Runs::Often, Pair>(body, own, x);
    };
    return at_caller([&](SourceLocation where) { return scan(step, state, xs, where); });
  });
  module.def("scan_steps", [](nb::handle body, const Arrays& state, std::int64_t steps) {
    const auto step = [&](const Arrays& own, const NDArrayOrScalar& i) {
      return trace<Runs::Often, Pair>(body, own, Arrays{counter_of(i)});
    };
    return at_caller([&](SourceLocation where) { return scan(step, state, steps, where); });
  });
  module.def("fori_loop", [](nb::handle lower, nb::handle upper, nb::handle body,
                             const Arrays& state) {
    const auto bound = [](const Operand& x) {
      return x->cell ? NDArrayOrScalar(x->value(caller()), caller()) : x->number.operand(caller());
    };
    const NDArrayOrScalar first = bound(Operand(lower)), last = bound(Operand(upper));
    const auto step = [&](const NDArrayOrScalar& i, const Arrays& own) {
      return trace<Runs::Often>(body, counter_of(i), own);
    };
    return at_caller(
        [&](SourceLocation where) { return fori_loop(first, last, step, state, where); });
  });
  module.def("while_loop", [](nb::handle condition, nb::handle body, const Arrays& state) {
    const auto goes_on = [&](const Arrays& own) {
      return trace<Runs::Often, NDArray>(condition, own);
    };
    return at_caller([&](SourceLocation where) {
      return while_loop(goes_on, traced<Runs::Often>(body), state, where);
    });
  });
  module.def("cond", [](const NDArray& predicate, nb::handle if_true, nb::handle if_false,
                        const Arrays& x) {
    return at_caller([&](SourceLocation where) {
      return cond({predicate, where}, traced(if_true), traced(if_false), x);
    });
  });
}

}  // namespace

void bind_transforms(nb::module_& module) {
  nb::class_<Plans>(module, "Plans")
      .def(nb::init<>())
      .def("run_plain", &Plans::run_plain)
      .def("run",
           [](const Plans& plans, nb::handle tracer, std::int64_t form, const Arrays& arrays) {
             Traced result = plans.run(tracer, form, arrays);
             return std::pair(std::move(result.arrays), result.form);
           });
  module.def("replayed_trace", Trace::replayed);
  bind_derivatives(module);
  bind_loops(module);
}

}  // namespace lazuli::python
