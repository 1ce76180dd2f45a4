// What the files that read protobuf messages share.
#pragma once

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <unordered_map>

#include "frontend/onnx/program.hpp"
#include "lazuli/error.hpp"

namespace lazuli::onnx {

namespace proto = ::ONNX_NAMESPACE;

// The version of each domain. The standard one is "".
using Opsets = std::unordered_map<std::string, int>;

inline std::string domain_of(const auto& message) {
  return message.domain() == "ai.onnx" ? "" : message.domain();
}

Opsets opsets_of(const auto& message) {
  Opsets opsets;
  for (const auto& opset : message.opset_import())
    opsets[domain_of(opset)] = static_cast<int>(opset.version());
  return opsets;
}

// Calls `visit` on every node of a graph or a function, in subgraphs too.
template <class Holder, class Visit>
void for_each_node(Holder& holder, const Visit& visit) {
  for (proto::NodeProto& node : *holder.mutable_node()) {
    visit(node);
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_node(*attribute.mutable_g(), visit);
    }
  }
}

// Makes its exceptions lazuli's.
template <class Action>
auto calling_libonnx(Action action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("libonnx refuses it: ", error.what());
  }
}

// Null if libonnx knows no such operator.
const proto::OpSchema* schema_of(const proto::NodeProto& node, const Opsets& opsets);

// Gives the node this attribute, unless it has one of that name.
void add_default(proto::NodeProto& node, const proto::AttributeProto& attribute);

// Throws one error with all that the model uses and lazuli lacks.
void refuse_unsupported(const proto::ModelProto& model);

inline constexpr int kOldestOpset = 7;
void convert_to_oldest_opset(proto::ModelProto& model);
void inline_functions(proto::ModelProto& model);

// `Unknown` if lazuli lacks it.
DType find_dtype(std::int64_t type);
int onnx_type(DType dtype);
std::string type_name(std::int64_t type);
TensorInfo info_of(const proto::ValueInfoProto& value);

// Empties the message as it goes, so that a model's weights are never all in memory twice.
NDArray take_tensor(proto::TensorProto& tensor, const std::filesystem::path& folder);

// The same for a graph and all that is in it.
Body take_graph(proto::GraphProto& graph, const Opsets& opsets, const std::filesystem::path& file);

}  // namespace lazuli::onnx
