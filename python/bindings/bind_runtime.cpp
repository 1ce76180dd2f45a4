// Graphs, reports, scopes, the profiler and the settings.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string_view.h>

#include "frontend/api/bridge.hpp"
#include "lazuli/lazuli.hpp"
#include "python/bindings/parts.hpp"

namespace lazuli::python {
namespace {

using Arrays = std::vector<NDArray>;
using Unlock = nb::call_guard<Unlocked>;

void bind_graphs(nb::module_& module) {
  module.def("placeholder", [](const std::string& name, const Shape& shape, DType dtype) {
    return placeholder(name, shape, dtype, caller());
  });
  nb::class_<Graph>(module, "Graph")
      .def("__init__",
           [](Graph* graph, const Arrays& inputs, const Arrays& outputs) {
             std::construct_at(graph, inputs, outputs, caller());
           })
      .def_static("of", [](const Arrays& outputs) { return Graph::of(outputs, caller()); })
      .def_static("parse", &Graph::parse)
      .def_static("load", &Graph::load, Unlock())
      .def("save", &Graph::save, Unlock())
      .def("run",
           [](const Graph& graph, const Arrays& inputs) {
             const SourceLocation where = caller();
             return unlocked([&] { return graph(inputs, where); });
           })
      .def("size", &Graph::size)
      .def("input_names",
           [](const Graph& graph) {
             std::vector<std::string> names;
             for (const std::size_t input : graph.inputs()) names.push_back(graph.node(input).name);
             return names;
           })
      .def("tensors", &Graph::tensors)
      .def("after", &Graph::after, Unlock())
      .def("text", &Graph::text)
      .def("dot", &Graph::dot)
      .def("svg", &Graph::svg, Unlock())
      .def("dump", &Graph::dump, Unlock());
  nb::class_<Report>(module, "Report")
      .def("text", &Report::text)
      .def("json", &Report::json)
      .def("html", &Report::html, Unlock())
      .def("llvm_ir", &Report::llvm_ir)
      .def("assembly", &Report::assembly)
      .def("opencl_source", &Report::opencl_source);
  module.def(
      "explain",
      [](const Graph& graph, const std::optional<Arrays>& inputs) {
        return inputs ? explain(graph, *inputs) : explain(graph);
      },
      nb::arg(), nb::arg().none(), Unlock());
  module.def(
      "check",
      [](const Graph& graph, const Arrays& inputs) {
        const CheckResult result = check(graph, inputs);
        return std::pair(result.passed, result.message);
      },
      Unlock());
}

void for_each_array(nb::handle tree, const std::function<void(const Array&)>& visit) {
  if (const Array* x = array_in(tree)) {
    visit(*x);
  } else if (PyTuple_Check(tree.ptr()) || PyList_Check(tree.ptr()) || PyDict_Check(tree.ptr())) {
    if (Py_EnterRecursiveCall(" in a container of arrays") != 0) throw nb::python_error();
    const std::unique_ptr<PyObject, decltype([](PyObject*) { Py_LeaveRecursiveCall(); })> leave(
        tree.ptr());
    const nb::object parts = PyDict_Check(tree.ptr()) ? tree.attr("values")() : nb::borrow(tree);
    for (const nb::handle part : parts) for_each_array(part, visit);
  }
}

void add_cell(const Array& x, Arrays& values) {
  if (x.cell && !x.cell->has_own_memory()) values.push_back(x.cell->value());
}

class Scope {
 public:
  explicit Scope(std::size_t limit) : scope_({limit}) { ++Cell::scope_changes; }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { close(); }

  void keep(nb::handle tree) {
    Arrays values;
    for_each_array(tree, [&](const Array& x) {
      for (const Array* view = &x; view != nullptr && view->cell; view = view->cell->source())
        add_cell(*view, values);
    });
    static_cast<void>(scope_.keep(values));
  }
  void close() {
    ++Cell::scope_changes;
    scope_.close();
  }
  [[nodiscard]] std::size_t live_bytes() const { return scope_.live_bytes(); }
  [[nodiscard]] std::size_t peak_bytes() const { return scope_.peak_bytes(); }

 private:
  ResourceScope scope_;
};

void bind_scopes(nb::module_& module) {
  module.def(
      "eval",
      [](const nb::args& trees) {
        Arrays values;
        for (const nb::handle tree : trees)
          for_each_array(tree, [&](const Array& x) { add_cell(x, values); });
        unlocked([&] { detail::eval_arrays(values); });
      },
      "Computes these arrays, or containers of them, together. Other threads run meanwhile.");
  nb::class_<Scope>(module, "Scope")
      .def(nb::init<std::size_t>())
      .def("keep", &Scope::keep, nb::arg().none())
      .def("close", &Scope::close)
      .def("live_bytes", &Scope::live_bytes)
      .def("peak_bytes", &Scope::peak_bytes);
  nb::class_<Profiler>(module, "Profiler")
      .def(nb::init<>())

      .def("events", [](const Profiler& profiler) {
        nb::list all;
        for (const Profiler::Event& event : profiler.events())
          all.append(
              nb::make_tuple(event.category, event.name, event.start, event.seconds, event.thread));
        return all;
      });
  module.def("note_numpy_call", detail::note_numpy_call);
  // For the other extension.
  module.def("interruptibly", [](nb::handle function, const nb::args& arguments) {
    const Interruptible interruptible;
    return function(*arguments);
  });
}

void bind_settings(nb::module_& module) {
  module.def("devices", [] {
    std::vector<std::string> names;
    for (const Device device : all_devices()) names.push_back(device.name());
    return names;
  });
  module.def("device_name", [](std::string_view name) { return Device::from_name(name).name(); });
  module.def("default_device", [] { return default_device().name(); });
  module.def("set_default_device",
             [](std::string_view name) { set_default_device(Device::from_name(name)); });
  module.def("thread_count", thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("set_fusion_enabled", set_fusion_enabled);
  module.def("clear_caches", clear_caches, Unlock());
  module.def("synchronize", [] { synchronize(); }, Unlock());
  module.def("stats", [] {
    const Stats now = stats();
    nb::dict all;
    all["kernels_launched"] = now.kernels_launched;
    all["kernels_compiled"] = now.kernels_compiled;
    all["plans_built"] = now.plans_built;
    all["plan_cache_hits"] = now.plan_cache_hits;
    all["pass_seconds"] = now.pass_seconds;
    all["compile_seconds"] = now.compile_seconds;
    all["live_bytes"] = now.live_bytes;
    all["peak_bytes"] = now.peak_bytes;
    all["pooled_bytes"] = now.pooled_bytes;
    all["cached_bytes"] = now.cached_bytes;
    return all;
  });
}

}  // namespace

void bind_runtime(nb::module_& module) {
  bind_graphs(module);
  bind_scopes(module);
  bind_settings(module);
}

}  // namespace lazuli::python
