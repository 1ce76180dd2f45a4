#include "frontend/onnx/variants.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "frontend/onnx/quantized_weights.hpp"

namespace lazuli::onnx {
namespace {

using NameSet = std::set<std::string>;

// Scales, shapes and biases are worth keeping, so that the file need not be read again.
constexpr std::int64_t kSmallWeight = 1024;
constexpr std::size_t kMaxVariants = 16;

Program read_file(const std::filesystem::path& path, SourceLocation where) {
  const std::string call = cat("onnx::load(", path.string(), ")");
  const frontend::FileOperation operation(frontend::FileOperation::Read, call, where);
  return read_program(path);
}

// The earliest time, if there is no such file.
std::filesystem::file_time_type time_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::last_write_time(path, ignored);
}

bool has_any(const NameSet& set, const Names& names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return set.contains(name); });
}

// The body without its large weights. A node that may hold one keeps its names, but cannot run.
Body outline_of(const Body& body) {
  const auto is_large = [](const auto& attribute) {
    const auto* x = std::get_if<NDArray>(&attribute.second);
    return x != nullptr ? x->size() > kSmallWeight
                        : std::holds_alternative<std::shared_ptr<const Body>>(attribute.second);
  };
  Body outline;
  for (const auto& [name, weight] : body.constants) {
    if (weight.size() <= kSmallWeight) outline.constants.emplace(name, weight);
  }
  for (const Node& node : body.nodes) {
    Node& copy = outline.nodes.emplace_back(node);
    copy.last_reads.clear();  // It will run before nodes that it used to follow.
    if (std::ranges::none_of(node.attributes, is_large)) continue;
    copy.attributes.clear();
    copy.op = nullptr;
  }
  return outline;
}

bool can_run(const Node& node) { return node.op != nullptr || !node.definition.empty(); }

}  // namespace

Variants::Variants(const std::filesystem::path& path, SourceLocation where)
    : written_(time_of(path)) {
  Program program = read_file(path, where);
  path_ = std::filesystem::absolute(path);
  inputs_.assign(program.inputs.begin(), program.inputs.end() - (program.takes_keys ? 1 : 0));
  if (!program.optional_inputs.empty()) folded_ = outline_of(program.body);
  fold_constants(program.body);
  if (!program.optional_inputs.empty()) {
    NameSet computed;
    for (const Node& node : program.body.nodes)
      computed.insert(node.outputs.begin(), node.outputs.end());
    computed.erase("");
    std::erase_if(folded_.nodes, [&](const Node& node) { return has_any(computed, node.outputs); });
    folded_.nodes.shrink_to_fit();
    nodes_ = program.body.nodes;
  }
  simplify_zero_points(program.body);
  plain_ = std::make_shared<Runner>(std::move(program));
}

std::shared_ptr<Runner> Variants::replacing(const std::vector<TensorInfo>& weights,
                                            SourceLocation where) {
  if (weights.empty()) return plain_;
  Names names;
  for (const TensorInfo& weight : weights) names.push_back(weight.name);
  const std::scoped_lock lock(mutex_);
  if (const auto found = others_.find(names); found != others_.end()) return found->second;

  std::optional<Body> body = unfolded(names);
  Program program = plain_->program;
  program.body = body ? std::move(*body) : read_again(where);
  const auto position = std::ssize(inputs_);
  program.inputs.insert(program.inputs.begin() + position, weights.begin(), weights.end());
  program.body.inputs.insert(program.body.inputs.begin() + position, names.begin(), names.end());
  for (const std::string& name : names) program.body.constants.erase(name);
  fold_constants(program.body);
  for (const auto& [name, weight] : plain_->program.body.constants) {
    if (program.body.constants.erase(name) > 0) program.body.constants.emplace(name, weight);
  }
  simplify_zero_points(program.body);
  if (others_.size() == kMaxVariants) others_.erase(others_.begin());
  return others_[names] = std::make_shared<Runner>(std::move(program));
}

std::optional<Body> Variants::unfolded(const Names& weights) const {
  Body body = plain_->program.body;
  body.nodes = nodes_;
  body.constants.insert(folded_.constants.begin(), folded_.constants.end());
  NameSet changed(weights.begin(), weights.end());
  for (const Node& node : folded_.nodes) {
    if (has_any(changed, node.reads)) changed.insert(node.outputs.begin(), node.outputs.end());
  }
  changed.erase("");

  // Going backwards, a node is put back if it gives a value that has changed or has been dropped.
  NameSet missing;
  for (const std::string& name : changed) {
    if (body.constants.erase(name) > 0) missing.insert(name);
  }
  std::vector<Node> restored;
  for (const Node& node : folded_.nodes | std::views::reverse) {
    if (!has_any(missing, node.outputs)) continue;
    if (!can_run(node)) return std::nullopt;
    restored.push_back(node);
    for (const std::string& name : node.outputs) missing.erase(name);
    for (const std::string& name : node.reads) {
      if (!body.constants.contains(name)) missing.insert(name);
    }
  }
  for (const std::string& name : weights) missing.erase(name);
  if (!missing.empty()) return std::nullopt;
  body.nodes.insert(body.nodes.begin(), restored.rbegin(), restored.rend());
  return body;
}

Body Variants::read_again(SourceLocation where) const {
  if (time_of(path_) != written_) {
    Site{"onnx::Model", where}.fail("to replace these weights, it must read ", path_.string(),
                                    " again, which has changed or gone since it was loaded");
  }
  return read_file(path_, where).body;
}

}  // namespace lazuli::onnx
