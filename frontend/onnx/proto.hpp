// What the files that read protobuf messages share.
#pragma once

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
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

inline std::string operator_name(const proto::NodeProto& node) {
  return domain_of(node).empty() ? node.op_type() : cat(node.domain(), '.', node.op_type());
}

// Of two imports of one domain, the last counts.
Opsets opsets_of(const auto& message) {
  Opsets opsets;
  for (const auto& opset : message.opset_import())
    opsets[domain_of(opset)] =
        static_cast<int>(std::clamp<std::int64_t>(opset.version(), 0, INT_MAX));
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

// Where a node comes from. Both numbers are 0 for a node that has not been marked.
struct Origin {
  int number = 0;  // Its position in the file, from 1.
  int opset = 0;   // The version of its domain there, or 0 if libonnx does not know the domain.
};
void set_origin(proto::NodeProto& node, Origin origin);
Origin origin_of(const proto::NodeProto& node);
// Such as `Conv "stem"`.
std::string label_of(const proto::NodeProto& node);

// 0 if libonnx does not know the domain.
int newest_opset(const std::string& domain);
// The operator's definition in the node's opset, or its first one if that came later. Null if
// libonnx knows no such operator.
const proto::OpSchema* schema_of(const proto::NodeProto& node);
bool precedes_its_opset(const proto::NodeProto& node);

// Marks each node's origin, leaves each weight that is read defined once and among no inputs, and
// sorts the nodes.
void tidy(proto::ModelProto& model);
void sort_nodes(proto::ModelProto& model);

// Adds the node's inputs, and every name that its subgraphs read, even if they define it
// themselves.
void add_reads(const proto::NodeProto& node, Names& reads);

// Gives the node this attribute, unless it has one of that name.
void add_default(proto::NodeProto& node, const proto::AttributeProto& attribute);

// Throws one error with all that the model uses and lazuli lacks.
void refuse_unsupported(const proto::ModelProto& model);

inline constexpr int kOldestOpset = 7;
void convert_to_oldest_opset(proto::ModelProto& model);
void inline_functions(proto::ModelProto& model);

// See narrow_nodes.cpp.
void mark_narrow_types(proto::GraphProto& graph);

// `Unknown` if lazuli lacks it.
DType find_dtype(std::int64_t type);
int onnx_type(DType dtype);
std::string type_name(std::int64_t type);
TensorInfo info_of(const proto::ValueInfoProto& value);

class ModelFiles;

// Empties the message as it goes, so that a model's weights are never all in memory twice.
NDArray take_tensor(proto::TensorProto& tensor, ModelFiles& files);
NDArray take_tensor(proto::SparseTensorProto& tensor, ModelFiles& files);

// The same for a graph and all that is in it.
Body take_graph(proto::GraphProto& graph, ModelFiles& files);

}  // namespace lazuli::onnx
