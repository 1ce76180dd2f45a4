// Turns ONNX graphs, and the function bodies that define operators, into `Body`s.
#include <onnx/inliner/inliner.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "frontend/onnx/model_files.hpp"
#include "frontend/onnx/operator.hpp"
#include "frontend/onnx/quantized_weights.hpp"

namespace lazuli::onnx {
namespace {

using Kind = proto::AttributeProto;

// An operator then finds the default of the model's own opset.
void add_defaults(proto::NodeProto& node, const proto::OpSchema& schema) {
  for (const auto& [name, declared] : schema.attributes()) {
    if (declared.default_value.has_type()) add_default(node, declared.default_value);
  }
}

void note_last_reads(Body& body) {
  std::set<std::string_view> later(body.outputs.begin(), body.outputs.end());
  for (Node& node : body.nodes | std::views::reverse) {
    for (const std::string& name : node.reads) {
      if (later.insert(name).second) node.last_reads.push_back(name);
    }
  }
}

class Converter {
 public:
  // The nodes of a function body pass for the node that calls it.
  explicit Converter(ModelFiles& files, const Node* caller = nullptr)
      : files_(files), file_(intern(std::filesystem::absolute(files.model()))), caller_(caller) {}

  Body take(proto::GraphProto& graph) {
    Body body;
    for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
      const std::string name = tensor.name();
      body.constants.emplace(name, take_tensor(tensor, files_));
    }
    for (proto::SparseTensorProto& tensor : *graph.mutable_sparse_initializer()) {
      const std::string name = tensor.values().name();
      body.constants.emplace(name, take_tensor(tensor, files_));
    }
    for (const auto& input : graph.input()) body.inputs.push_back(input.name());
    for (const auto& output : graph.output()) {
      body.outputs.push_back(output.name());
      body.declared_outputs.push_back(info_of(output));
    }
    for (proto::NodeProto& node : *graph.mutable_node()) body.nodes.push_back(take(node));
    gather_before_dequantizing(body);
    note_last_reads(body);
    return body;
  }

  Attribute take(Kind& attribute) {
    switch (attribute.type()) {
      case Kind::INT: return Shape{attribute.i()};
      case Kind::INTS: return Shape(attribute.ints().begin(), attribute.ints().end());
      case Kind::FLOAT: return Reals{attribute.f()};
      case Kind::FLOATS: return Reals(attribute.floats().begin(), attribute.floats().end());
      case Kind::STRING: return Names{attribute.s()};
      case Kind::STRINGS: return Names(attribute.strings().begin(), attribute.strings().end());
      case Kind::TENSOR: return take_tensor(*attribute.mutable_t(), files_);
      case Kind::SPARSE_TENSOR: return take_tensor(*attribute.mutable_sparse_tensor(), files_);
      case Kind::GRAPH: return std::make_shared<const Body>(take(*attribute.mutable_g()));
      default: fail("the attribute ", attribute.name(), " has a type that is not supported");
    }
  }

 private:
  Node take(proto::NodeProto& given) {
    const proto::OpSchema* schema = schema_of(given);
    Node node;
    node.op = find_operator(operator_name(given));
    if (node.op != nullptr ? !node.op->is_supported() : schema == nullptr)
      fail("it needs the operator ", given.op_type(), ", which lazuli does not support");
    if (schema != nullptr) add_defaults(given, *schema);
    const Origin origin = origin_of(given);
    node.label = caller_ != nullptr ? caller_->label : label_of(given);
    node.where = caller_ != nullptr ? caller_->where : SourceLocation::at(file_, origin.number);
    node.opset = origin.opset;
    node.inputs.assign(given.input().begin(), given.input().end());
    node.outputs.assign(given.output().begin(), given.output().end());
    add_reads(given, node.reads);
    if (node.op == nullptr) {
      node.definition = given.SerializeAsString();
      return node;
    }
    for (Kind& attribute : *given.mutable_attribute())
      node.attributes.emplace(attribute.name(), take(attribute));
    return node;
  }

  ModelFiles& files_;
  const char* file_;
  const Node* caller_;
};

proto::TypeProto type_of(const NDArray& array) {
  proto::TypeProto type;
  if (!array.is_valid()) return type;
  type.mutable_tensor_type()->set_elem_type(onnx_type(array.dtype()));
  proto::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const std::int64_t size : array.shape()) shape.add_dim()->set_dim_value(size);
  return type;
}

proto::FunctionProto standard_function(const proto::NodeProto& call,
                                       std::span<const NDArray> inputs) {
  const proto::OpSchema& schema = *schema_of(call);
  if (const proto::FunctionProto* fixed = schema.GetFunction()) return *fixed;
  std::vector<proto::TypeProto> types;
  for (const NDArray& input : inputs) types.push_back(type_of(input));
  proto::FunctionProto function;
  if (!schema.HasContextDependentFunction() ||
      !schema.BuildContextDependentFunction(proto::FunctionBodyBuildContextImpl(call, types),
                                            function)) {
    fail("libonnx has no definition of ", call.op_type(), " for these attributes and inputs");
  }
  return function;
}

}  // namespace

void add_reads(const proto::NodeProto& node, Names& reads) {
  for (const std::string& input : node.input()) {
    if (!input.empty()) reads.push_back(input);
  }
  for (const Kind& attribute : node.attribute()) {
    for (const proto::NodeProto& inner : attribute.g().node()) add_reads(inner, reads);
    for (const auto& output : attribute.g().output()) reads.push_back(output.name());
  }
}

void add_default(proto::NodeProto& node, const proto::AttributeProto& attribute) {
  const auto is_it = [&](const Kind& given) { return given.name() == attribute.name(); };
  if (std::ranges::none_of(node.attribute(), is_it)) *node.add_attribute() = attribute;
}

Body take_graph(proto::GraphProto& graph, ModelFiles& files) {
  mark_narrow_types(graph);
  return Converter(files).take(graph);
}

Node as_standard_operator(Node node, std::string_view op) {
  // The opset of the operators that ONNX Runtime's own are modelled on.
  constexpr int kOpset = 17;
  node.op = find_operator(op);
  node.opset = kOpset;
  ModelFiles files(node.where.file());
  Converter converter(files);
  for (const auto& [name, declared] :
       proto::OpSchemaRegistry::Schema(std::string(op), kOpset)->attributes()) {
    if (Kind fallback = declared.default_value; fallback.has_type())
      node.attributes.emplace(name, converter.take(fallback));
  }
  return node;
}

// The node becomes a model of its own with the standard's body as a local function, which the
// inliner then expands. Unlike inlining when the model is loaded, this knows every input's rank.
Body function_body(const Node& node, std::span<const NDArray> inputs) {
  proto::ModelProto model;
  model.set_ir_version(proto::IR_VERSION);
  proto::GraphProto& graph = *model.mutable_graph();
  if (!graph.add_node()->ParseFromString(node.definition))
    internal_error("a node's definition is damaged");
  for (const std::string& output : node.outputs) {
    if (!output.empty()) graph.add_output()->set_name(output);
  }
  // So that the body's own names differ from these.
  for (const std::string& name : node.reads) graph.add_input()->set_name(name);
  calling_libonnx([&] {
    proto::FunctionProto& function = *model.add_functions();
    function = standard_function(graph.node(0), inputs);
    function.set_domain("lazuli");
    graph.mutable_node(0)->set_domain("lazuli");
    *model.mutable_opset_import() = function.opset_import();
    proto::inliner::InlineLocalFunctions(model);
  });
  graph.clear_input();
  Opsets opsets = opsets_of(model);
  // A function of another domain may leave the standard one unnamed.
  opsets.try_emplace("", newest_opset(""));
  for_each_node(graph, [&](proto::NodeProto& inner) {
    // A subgraph that the model gave the node has its marks already.
    if (origin_of(inner).number == 0) set_origin(inner, {.opset = opsets[inner.domain()]});
  });
  ModelFiles files(node.where.file());
  return Converter(files, &node).take(graph);
}

}  // namespace lazuli::onnx
