// A Graph as IR text, and as the two files that hold that text and its large constants.
#include <algorithm>

#include "frontend/graph/graph_state.hpp"
#include "frontend/io/file_pair.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/record.hpp"
#include "ir/parse.hpp"
#include "ir/print.hpp"
#include "lazuli/error.hpp"
#include "lazuli/settings.hpp"

namespace lazuli {

using namespace frontend;
using detail::GraphState;
using Kind = ir::Parameter::Kind;

namespace {

// `find` gives each tensor that the text names, if it is there. `origin` says where they come from.
Graph parse_graph(std::string_view text, const std::string& file,
                  const std::function<std::optional<NDArray>(const std::string&)>& find,
                  const std::string& origin) {
  Tensors tensors;
  const auto find_tensor = [&](const std::string& name,
                               const ir::Node& node) -> std::optional<std::string> {
    try {
      const std::optional<NDArray> found = find(name);
      if (!found) return cat("this tensor is not in ", origin);
      const ir::Node given{ir::Op::Input, found->dtype(), found->shape()};
      tensors.emplace(name, *found);
      if (given.dtype == node.dtype && given.shape == node.shape) return std::nullopt;
      return cat("this tensor is ", ir::print_type(given), " in ", origin);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      return cat("this tensor cannot be read: ", error.what());
    }
  };
  ir::Module module = ir::parse(text, {file, find_tensor});
  GraphState::Constants constants(module.parameters.size());
  for (std::size_t i = 0; i < constants.size(); ++i) {
    const ir::Parameter& parameter = module.parameters[i];
    if (parameter.kind == Kind::Stored)
      constants[i] = evaluated_node(tensors.at(parameter.name))->storage;
    if (parameter.kind != Kind::Inline) continue;
    constants[i] = std::make_shared<runtime::Storage>(parameter.bytes.size());
    std::ranges::copy(parameter.bytes, constants[i]->data());
  }
  return GraphState::wrap(std::move(module), std::move(constants));
}

}  // namespace

Graph Graph::parse(std::string_view text, const Tensors& tensors) {
  const Operation operation("Graph::parse", SourceLocation::unknown());
  const auto find = [&](const std::string& name) {
    return tensors.contains(name) ? std::optional(tensors.at(name)) : std::nullopt;
  };
  return parse_graph(text, "", find,
                     "the map given to Graph::parse; Graph::tensors() has a graph's");
}

Graph Graph::load(const std::filesystem::path& path) {
  const FileOperation operation(FileOperation::Read, "Graph::load", SourceLocation::unknown());
  FilePair files(path);
  const auto find = [&](const std::string& name) {
    SafetensorsFile& tensors = files.tensors();
    return tensors.contains(name) ? std::optional(tensors.load(name)) : std::nullopt;
  };
  return parse_graph(files.text(), path.string(), find, files.tensors_path().string());
}

void Graph::save(const std::filesystem::path& path) const {
  const FileOperation operation(FileOperation::Write, "Graph::save", SourceLocation::unknown());
  save_pair(path, text(), tensors());
}

std::string Graph::text() const {
  const Operation operation("Graph::text", SourceLocation::unknown());
  return ir::Printer(state_->module.graph, state_->module.parameters).text();
}

Tensors Graph::tensors() const {
  Tensors large;
  const Device device = default_device();
  const auto constants = state_->constants_on(device);
  for (const ir::Node& node : state_->module.graph.nodes) {
    if (node.op != ir::Op::Input || state_->parameter(node).kind != Kind::Stored) continue;
    const auto& storage = (*constants)[node.attributes.parameter()];
    large.emplace(state_->parameter(node).name,
                  Internals::wrap(record_buffer(storage, node.dtype, node.shape, device)));
  }
  return large;
}

}  // namespace lazuli
