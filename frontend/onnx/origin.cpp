// Sorting and inlining move nodes about, so each is first marked with where it came from. The mark
// replaces its doc string, the one free field that libonnx's inliner and converter both keep.
#include <sstream>

#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {

void set_origin(proto::NodeProto& node, Origin origin) {
  node.set_doc_string(cat(origin.number, ' ', origin.opset));
}

Origin origin_of(const proto::NodeProto& node) {
  Origin origin;
  std::istringstream(node.doc_string()) >> origin.number >> origin.opset;
  return origin;
}

std::string label_of(const proto::NodeProto& node) {
  return node.name().empty() ? node.op_type() : cat(node.op_type(), " \"", node.name(), '"');
}

int newest_opset(const std::string& domain) {
  const auto& ranges = proto::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(domain);
  return range != ranges.end() ? range->second.second : 0;
}

const proto::OpSchema* schema_of(const proto::NodeProto& node) {
  const int newest = newest_opset(node.domain());
  for (int opset = origin_of(node).opset; opset >= 1 && opset <= newest; ++opset) {
    if (const auto* schema = proto::OpSchemaRegistry::Schema(node.op_type(), opset, node.domain()))
      return schema;
  }
  return nullptr;
}

bool precedes_its_opset(const proto::NodeProto& node) {
  const proto::OpSchema* schema = schema_of(node);
  return schema != nullptr && schema->since_version() > origin_of(node).opset;
}

}  // namespace lazuli::onnx
