// Finds all that a model uses and lazuli lacks, so that one error can list it.
#include <algorithm>
#include <ranges>
#include <utility>

#include "frontend/onnx/narrow_types.hpp"
#include "frontend/onnx/operators/quantization.hpp"
#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {
namespace {

// Functions that call each other twice can ask for any number of nodes with a few bytes.
constexpr std::int64_t kMaxNodes = std::int64_t{1} << 21;
constexpr int kMaxNesting = 64;
constexpr std::size_t kMaxNamesListed = 20;

// An output needs none: it has whatever type the model computes.
bool has_type(const proto::ValueInfoProto& value) {
  const proto::TypeProto& type = value.type();
  return type.has_tensor_type() ? type.tensor_type().elem_type() != proto::TensorProto::UNDEFINED
                                : type.value_case() != proto::TypeProto::VALUE_NOT_SET;
}

class Survey {
 public:
  explicit Survey(const proto::ModelProto& model) {
    for (const proto::FunctionProto& function : model.functions())
      functions_[{domain_of(function), function.name(), function.overload()}].definition =
          &function;
    for (const proto::ValueInfoProto& input : model.graph().input()) visit(input);
    for (const proto::ValueInfoProto& output : model.graph().output()) {
      if (has_type(output)) visit(output);
    }
    visit(model.graph(), 0);
  }

  [[nodiscard]] std::string findings() const {
    std::string text;
    for (const auto& [what, places] : lacking_) {
      text += cat("\n  ", what, ": ", places[0]);
      for (const std::string& place :
           places | std::views::take(kMaxNamesListed) | std::views::drop(1))
        text += cat(", ", place);
      if (places.size() > kMaxNamesListed)
        text += cat(" and ", places.size() - kMaxNamesListed, " more");
    }
    return text;
  }

 private:
  struct Function {
    const proto::FunctionProto* definition = nullptr;
    bool is_entered = false;
    std::optional<std::int64_t> nodes;
  };

  void check_type(std::int64_t type, const std::string& place) {
    if (find_dtype(type) == DType::Unknown)
      lacking_[cat("the element type ", type_name(type))].push_back(place);
  }

  // Inside a model, a narrow type has a carrier.
  void check_inner_type(std::int64_t type, const std::string& place) {
    if (find_narrow_type(type) == nullptr) check_type(type, place);
  }

  void visit(const proto::ValueInfoProto& value) {
    const std::string place = cat('"', value.name(), '"');
    if (value.type().has_tensor_type()) {
      check_type(value.type().tensor_type().elem_type(), place);
    } else {
      lacking_["an input or output that is no tensor"].push_back(place);
    }
  }

  // Each of these returns how many nodes it has once functions are inlined.
  std::int64_t visit(const proto::GraphProto& graph, int depth) {
    for (const proto::TensorProto& tensor : graph.initializer())
      check_inner_type(tensor.data_type(), cat('"', tensor.name(), '"'));
    for (const proto::SparseTensorProto& tensor : graph.sparse_initializer())
      check_type(tensor.values().data_type(), cat('"', tensor.values().name(), '"'));
    return visit_nodes(graph.node(), depth);
  }

  std::int64_t visit_nodes(const auto& nodes, int depth) {
    if (depth > kMaxNesting)
      fail("functions and subgraphs may nest at most ", kMaxNesting, " deep");
    std::int64_t count = 0;
    for (const proto::NodeProto& node : nodes) {
      count += 1 + visit(node, depth + 1);
      if (count > kMaxNodes) fail("a model may have at most ", kMaxNodes, " nodes");
    }
    return count;
  }

  std::int64_t visit_subgraphs(
      const google::protobuf::RepeatedPtrField<proto::AttributeProto>& attributes, int depth) {
    std::int64_t count = 0;
    for (const proto::AttributeProto& attribute : attributes) {
      if (attribute.has_g()) count += visit(attribute.g(), depth);
    }
    return count;
  }

  std::int64_t visit(const proto::NodeProto& node, int depth) {
    const std::int64_t count = visit_subgraphs(node.attribute(), depth);
    const auto local = functions_.find({domain_of(node), node.op_type(), node.overload()});
    if (local == functions_.end()) {
      check_operator(node);
      return count;
    }
    return count + visit(local->second, depth);
  }

  // The checker would miss a cycle that goes through a subgraph.
  std::int64_t visit(Function& function, int depth) {
    if (function.nodes) return *function.nodes;
    const proto::FunctionProto& definition = *function.definition;
    if (std::exchange(function.is_entered, true))
      fail("the function ", definition.name(), " calls itself");
    return function.nodes.emplace(visit_nodes(definition.node(), depth) +
                                  visit_subgraphs(definition.attribute_proto(), depth));
  }

  void check_operator(const proto::NodeProto& node) {
    const std::string place =
        node.name().empty() ? cat("node ", origin_of(node).number) : cat('"', node.name(), '"');
    // Their weights are in blocks as wide as some CPU's vectors, and the file does not say which.
    if (node.domain() == "com.microsoft.nchwc") {
      lacking_["ONNX Runtime's NCHWc layout for one CPU (save the model at ORT_ENABLE_EXTENDED)"]
          .push_back(place);
      return;
    }
    const std::string name = operator_name(node);
    const proto::OpSchema* schema = schema_of(node);
    const Operator* op = find_operator(name);
    const bool has_body =
        schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
    if (op != nullptr ? !op->is_supported() || name == kNarrowingCast : !has_body) {
      lacking_[cat("the operator ", name)].push_back(place);
      return;
    }
    for (const proto::AttributeProto& attribute : node.attribute()) {
      const std::string& key = attribute.name();
      if (op != nullptr ? !op->knows(key) : !schema->attributes().contains(key))
        lacking_[cat("the attribute ", key, " of ", name)].push_back(place);
      if (attribute.has_t()) check_inner_type(attribute.t().data_type(), place);
      if (key == "to" && attribute.has_i()) check_inner_type(attribute.i(), place);
    }
  }

  std::map<std::array<std::string, 3>, Function> functions_;
  std::map<std::string, Names> lacking_;  // With the places that use it.
};

}  // namespace

void refuse_unsupported(const proto::ModelProto& model) {
  const std::string findings = Survey(model).findings();
  if (!findings.empty()) fail("the model uses what lazuli does not support:", findings);
}

}  // namespace lazuli::onnx
