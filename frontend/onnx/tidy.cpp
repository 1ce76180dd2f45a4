// Exporters and editing tools bend the standard in ways that ONNX Runtime accepts. This gives such
// a model the plain form that the rest of the importer expects, with the meaning that it has there.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {
namespace {

template <class Field, class Predicate>
void erase_where(Field& field, Predicate predicate) {
  field.erase(std::remove_if(field.begin(), field.end(), predicate), field.end());
}

// Only the opsets that some node uses need to be known.
int opset_for(const proto::NodeProto& node, const Opsets& opsets) {
  const int newest = newest_opset(node.domain());
  if (newest == 0) return 0;
  const auto opset = opsets.find(node.domain());
  if (opset == opsets.end())
    fail("it names no opset for the operator ", node.op_type(), ", so it may be cut short");
  if (opset->second < 1 || opset->second > newest)
    fail("it uses opset ", opset->second, ", and the newest is ", newest);
  return opset->second;
}

// A function's nodes keep its own opsets, whichever the model has.
void tidy_nodes(proto::ModelProto& model) {
  int count = 0;
  Opsets opsets = opsets_of(model);
  const auto tidy_node = [&](proto::NodeProto& node) {
    node.set_domain(domain_of(node));
    set_origin(node, {++count, opset_for(node, opsets)});
    // The standard leaves names with two underscores to tools, for their own notes.
    erase_where(*node.mutable_attribute(),
                [](const auto& attribute) { return attribute.name().starts_with("__"); });
  };
  for_each_node(*model.mutable_graph(), tidy_node);
  for (proto::FunctionProto& function : *model.mutable_functions()) {
    opsets = opsets_of(function);
    opsets.merge(opsets_of(model));
    for_each_node(function, tidy_node);
    for (proto::AttributeProto& fallback : *function.mutable_attribute_proto()) {
      if (fallback.has_g()) for_each_node(*fallback.mutable_g(), tidy_node);
    }
    function.set_domain(domain_of(function));
    function.clear_opset_import();  // Or the inliner would try to convert the nodes.
  }
}

bool is_constant(const proto::NodeProto& node) {
  return node.op_type() == "Constant" && node.domain().empty() && node.output_size() == 1;
}

// A weight is an initializer or the output of a `Constant`. It may or may not be listed among the
// inputs, of several with one name the last counts, and one that nothing reads may hold anything.
void tidy_weights(proto::GraphProto& graph) {
  Names reads;
  for (const auto& output : graph.output()) reads.push_back(output.name());
  for (const proto::NodeProto& node : graph.node()) add_reads(node, reads);
  const std::unordered_set<std::string_view> is_read(reads.begin(), reads.end());

  std::unordered_map<std::string, int> definitions;
  for (const auto& tensor : graph.initializer()) ++definitions[tensor.name()];
  for (const auto& tensor : graph.sparse_initializer()) ++definitions[tensor.values().name()];
  for (const auto& node : graph.node() | std::views::filter(is_constant))
    ++definitions[node.output(0)];
  const auto is_idle = [&](const std::string& name) {
    return --definitions[name] > 0 || !is_read.contains(name);
  };
  erase_where(*graph.mutable_input(),
              [&](const auto& input) { return definitions.contains(input.name()); });
  erase_where(*graph.mutable_initializer(),
              [&](const auto& tensor) { return is_idle(tensor.name()); });
  erase_where(*graph.mutable_sparse_initializer(),
              [&](const auto& tensor) { return is_idle(tensor.values().name()); });
  erase_where(*graph.mutable_node(),
              [&](const auto& node) { return is_constant(node) && is_idle(node.output(0)); });
}

void tidy_subgraph_weights(proto::NodeProto& node) {
  for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) tidy_weights(*attribute.mutable_g());
  }
}

}  // namespace

void tidy(proto::ModelProto& model) {
  tidy_nodes(model);
  tidy_weights(*model.mutable_graph());
  for_each_node(*model.mutable_graph(), tidy_subgraph_weights);
  for (proto::FunctionProto& function : *model.mutable_functions())
    for_each_node(function, tidy_subgraph_weights);
  // Before version 4, libonnx would look for the weights among the inputs.
  model.set_ir_version(std::max<std::int64_t>(model.ir_version(), 4));
  sort_nodes(model);
}

}  // namespace lazuli::onnx
