// The extension `lazuli._onnx`. It is apart, so that only its users wait for protobuf to load.
#include <nanobind/stl/filesystem.h>

#include "lazuli/graph.hpp"
#include "lazuli/onnx.hpp"
#include "python/bindings/convert.hpp"

namespace lazuli::python {
namespace {

// Each as its name, its type's name, and its sizes or their names.
nb::list described(const std::vector<onnx::TensorInfo>& tensors) {
  nb::list all;
  for (const onnx::TensorInfo& tensor : tensors) {
    nb::list sizes;
    for (const onnx::Dimension& axis : tensor.shape.value_or(std::vector<onnx::Dimension>()))
      sizes.append(axis.size ? nb::cast(*axis.size) : nb::cast(axis.name));
    all.append(nb::make_tuple(tensor.name, std::string(dtype_name(tensor.dtype)),
                              tensor.shape ? nb::object(nb::tuple(sizes)) : nb::none()));
  }
  return all;
}

std::map<std::string, Opaque> run(const onnx::Model& model,
                                  const std::map<std::string, Opaque>& given) {
  std::map<std::string, NDArray> inputs;
  for (const auto& [name, held] : given) inputs.emplace(name, held.value);
  std::map<std::string, Opaque> outputs;
  for (auto& [name, value] : model.run(inputs, SourceLocation::unknown()))
    outputs.emplace(name, Opaque{std::move(value)});
  return outputs;
}

Graph graph_of(const onnx::Model& model, const std::vector<Opaque>& given) {
  std::vector<NDArray> inputs;
  inputs.reserve(given.size());
  for (const Opaque& held : given) inputs.push_back(held.value);
  return model.graph(inputs, SourceLocation::unknown());
}

}  // namespace
}  // namespace lazuli::python

NB_MODULE(_onnx, module) {
  using namespace lazuli::python;
  using lazuli::onnx::Model;
  using Unlock = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return described(model.inputs()); })
      .def("outputs", [](const Model& model) { return described(model.outputs()); })
      .def("with_seed",
           [](const Model& model, std::uint64_t seed) { return model.with_seed(seed); })
      .def("run", run, Unlock())
      .def("graph", graph_of, Unlock());
  module.def(
      "load", [](const std::filesystem::path& path) { return lazuli::onnx::load(path); }, Unlock());
}
