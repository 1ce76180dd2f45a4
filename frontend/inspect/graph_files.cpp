// A Graph as IR text, and as the two files that hold that text and its large constants.
#include <algorithm>

#include "frontend/evaluate.hpp"
#include "frontend/inspect/graph_state.hpp"
#include "frontend/io/file.hpp"
#include "frontend/record.hpp"
#include "ir/parse.hpp"
#include "ir/print.hpp"
#include "lazuli/error.hpp"
#include "lazuli/io.hpp"
#include "lazuli/settings.hpp"

namespace lazuli {

using namespace frontend;
using detail::GraphState;
using Kind = ir::Parameter::Kind;
using Tensors = std::map<std::string, NDArray>;

namespace {

constexpr std::uint64_t kMaxTextBytes = std::uint64_t{256} << 20;

// Added to the whole name, so that saving model.lz cannot overwrite the model.safetensors beside
// it.
std::filesystem::path tensors_path(std::filesystem::path path) { return path += ".safetensors"; }

// `tensors` is only called if the text names one. `origin` says where they come from.
Graph parse_graph(std::string_view text, const std::string& file,
                  const std::function<const Tensors&()>& tensors, const std::string& origin) {
  const auto find_tensor = [&](const std::string& name,
                               const ir::Node& node) -> std::optional<std::string> {
    try {
      const auto found = tensors().find(name);
      if (found == tensors().end()) return cat("this tensor is not in ", origin);
      const ir::Node given{ir::Op::Input, found->second.dtype(), found->second.shape()};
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
      constants[i] = evaluated_node(tensors().at(parameter.name))->storage;
    if (parameter.kind != Kind::Inline) continue;
    constants[i] = std::make_shared<runtime::Storage>(parameter.bytes.size());
    std::ranges::copy(parameter.bytes, constants[i]->data());
  }
  return GraphState::wrap(std::move(module), std::move(constants));
}

}  // namespace

Graph Graph::parse(std::string_view text, const Tensors& tensors) {
  const Operation operation("Graph::parse", SourceLocation::unknown());
  return parse_graph(
      text, "", [&] { return std::cref(tensors); },
      "the map given to Graph::parse; Graph::tensors() has a graph's");
}

Graph Graph::load(const std::filesystem::path& path) {
  const Operation operation("Graph::load", SourceLocation::unknown());
  FileReader file(path);
  if (file.left() > kMaxTextBytes)
    file.refuse("IR text may take at most ", format_bytes(kMaxTextBytes));
  std::optional<Tensors> tensors;
  const auto load_tensors = [&]() -> const Tensors& {
    if (!tensors) tensors = load_safetensors(tensors_path(path));
    return *tensors;
  };
  return parse_graph(file.read_text(file.left(), "the text"), path.string(), load_tensors,
                     tensors_path(path).string());
}

void Graph::save(const std::filesystem::path& path) const {
  const Operation operation("Graph::save", SourceLocation::unknown());
  // The text waits until the tensors are written, so that a full disk cannot leave a mixed pair.
  const std::string content = text();
  Draft draft(path, std::array{std::as_bytes(std::span(content))});
  if (const Tensors large = tensors(); !large.empty()) save_safetensors(tensors_path(path), large);
  draft.commit();
}

std::string Graph::text() const {
  return ir::Printer(state_->module.graph, state_->module.parameters).text();
}

Tensors Graph::tensors() const {
  Tensors large;
  const Device device = default_device();
  const auto constants = state_->constants_on(device);
  for (const ir::Node& node : state_->module.graph.nodes) {
    if (node.op != ir::Op::Input || state_->parameter(node).kind != Kind::Stored) continue;
    const auto& storage = (*constants)[node.attributes[0]];
    large.emplace(state_->parameter(node).name,
                  Access::wrap(record_buffer(storage, node.dtype, node.shape, device)));
  }
  return large;
}

}  // namespace lazuli
