// A carrier does not say which narrow type it stands for (see narrow_types.hpp). So this follows
// those types through a model, and tells each node that must know.
#include <unordered_map>

#include "frontend/onnx/narrow_types.hpp"
#include "frontend/onnx/operators/quantization.hpp"
#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {
namespace {

void set_integer(proto::NodeProto& node, std::string_view name, std::int64_t value) {
  auto& attributes = *node.mutable_attribute();
  const auto found = std::ranges::find(attributes, name, &proto::AttributeProto::name);
  proto::AttributeProto& attribute = found != attributes.end() ? *found : *node.add_attribute();
  attribute.set_name(std::string(name));
  attribute.set_type(proto::AttributeProto::INT);
  attribute.set_i(value);
}

class TypeFollower {
 public:
  explicit TypeFollower(proto::GraphProto& graph) {
    for_each_node(graph, [&](const proto::NodeProto& node) {
      for (const std::string& input : node.input()) ++readers_[input];
    });
    for (const auto& output : graph.output()) ++readers_[output.name()];
    visit(graph);
  }

 private:
  void visit(proto::GraphProto& graph) {
    for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
      note(tensor.name(), tensor.data_type());
      tensors_[tensor.name()] = &tensor;
    }
    for (proto::NodeProto& node : *graph.mutable_node()) {
      for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
        if (!attribute.has_g()) continue;
        visit(*attribute.mutable_g());
        for (const std::string& input : node.input()) refuse_narrow(node, input);
        for (const auto& output : attribute.g().output()) refuse_narrow(node, output.name());
      }
      if (node.output_size() == 0) continue;
      const std::int64_t type = result_type(node);
      for (const std::string& output : node.output()) note(output, type);
    }
  }

  void note(const std::string& name, std::int64_t type) {
    types_[name] = find_narrow_type(type) != nullptr ? type : 0;
  }

  void refuse_narrow(const proto::NodeProto& node, const std::string& name) {
    if (!name.empty() && types_[name] != 0)
      fail(label_of(node), " cannot take or give the element type ", type_name(types_[name]));
  }

  // Null unless the input is an initializer that nothing else reads.
  proto::TensorProto* own_tensor(const proto::NodeProto& node, int input) {
    return readers_[node.input(input)] == 1 ? tensors_[node.input(input)] : nullptr;
  }

  void bias_alike(const proto::NodeProto& node) {
    if (type_of(node, 0) != proto::TensorProto::INT4 ||
        type_of(node, 2) != proto::TensorProto::INT4)
      return;
    proto::TensorProto *values = own_tensor(node, 0), *zero = own_tensor(node, 2);
    if (values == nullptr || zero == nullptr) return;
    values->set_data_type(kBiasedInt4);
    zero->set_data_type(kBiasedInt4);
  }

  std::int64_t type_of(const proto::NodeProto& node, int input) {
    return input < node.input_size() && !node.input(input).empty() ? types_[node.input(input)] : 0;
  }

  std::int64_t result_type(proto::NodeProto& node) {
    const std::string& op = node.op_type();
    std::int64_t stated = 0;
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (attribute.name() == "to" || attribute.name() == "output_dtype") stated = attribute.i();
      if (attribute.name() == "value") stated = attribute.t().data_type();
    }
    if (op == "QuantizeLinear" && type_of(node, 2) != 0)
      set_integer(node, "output_dtype", stated = type_of(node, 2));
    if (op == "CastLike" && type_of(node, 1) != 0)
      set_integer(node, "to", stated = type_of(node, 1));
    if (op == "Cast" || op == "CastLike") {
      if (find_narrow_type(stated) != nullptr) node.set_op_type(std::string(kNarrowingCast));
      return stated;
    }
    if (op == "GatherBlockQuantized") keep_packed(node);
    if (op == "BitCast" || op == "QLinearMatMul") {
      for (const std::string& input : node.input()) refuse_narrow(node, input);
    }
    if (op == "DequantizeLinear") bias_alike(node);
    const bool widens =
        op == "DequantizeLinear" || op == "GatherBlockQuantized" || op == "Shape" || op == "Size";
    return widens ? 0 : stated != 0 ? stated : type_of(node, op == "Where" ? 1 : 0);
  }

  // A table stays bytes, so that only the rows that are read get unpacked.
  void keep_packed(proto::NodeProto& node) {
    const std::int64_t type = type_of(node, 0);
    if (type == 0) return;
    if (!find_narrow_type(type)->is_integer()) refuse_narrow(node, node.input(0));
    set_integer(node, kTableType, type);
    proto::TensorProto* table = own_tensor(node, 0);
    const std::int64_t parts = 8 / find_narrow_type(type)->bits;
    const bool can_stay =
        table != nullptr && table->dims_size() > 0 && *table->dims().rbegin() % parts == 0;
    set_integer(node, "bits", can_stay ? 8 / parts : 8);
    if (!can_stay) return;
    table->set_data_type(proto::TensorProto::UINT8);
    *table->mutable_dims()->rbegin() /= parts;
  }

  std::unordered_map<std::string, std::int64_t> types_;  // 0 for one that lazuli has.
  std::unordered_map<std::string, int> readers_;
  std::unordered_map<std::string, proto::TensorProto*> tensors_;
};

}  // namespace

void mark_narrow_types(proto::GraphProto& graph) { const TypeFollower follower(graph); }

}  // namespace lazuli::onnx
