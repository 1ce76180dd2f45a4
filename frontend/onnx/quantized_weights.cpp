#include "frontend/onnx/quantized_weights.hpp"

#include <algorithm>

#include "frontend/onnx/operators/quantization.hpp"

namespace lazuli::onnx {
namespace {

// Smaller groups have a kernel of their own, on floats.
constexpr std::int64_t kFewestGroupOutputs = 8;

// The operators whose weights have a zero point that may be left out, and which input that is.
constexpr std::pair<std::string_view, std::size_t> kZeroPoints[] = {
    {"ConvInteger", 3},
    {"MatMulInteger", 3},
    {"QLinearConv", 5},
    {"QLinearMatMul", 5},
    {"com.microsoft.DynamicQuantizeMatMul", 3},
    {"com.microsoft.MatMulIntegerToFloat", 5},
    {"com.microsoft.QGemm", 5},
    {"com.microsoft.QLinearConv", 5},
};

std::string_view name_of(const Node& node) { return node.op != nullptr ? node.op->name : ""; }

std::int64_t integer_or(const Node& node, std::string_view name, std::int64_t fallback) {
  const auto found = node.attributes.find(name);
  const Shape* list = found != node.attributes.end() ? std::get_if<Shape>(&found->second) : nullptr;
  return list != nullptr && list->size() == 1 ? (*list)[0] : fallback;
}

const NDArray* constant_at(const Body& body, const Node& node, std::size_t input) {
  if (input >= node.inputs.size()) return nullptr;
  const auto found = body.constants.find(node.inputs[input]);
  return found != body.constants.end() ? &found->second : nullptr;
}

void unpack_zero_points(Body& body, Node& node) {
  const NDArray* packed = constant_at(body, node, 3);
  const std::int64_t bits = integer_or(node, "bits", 4), columns = integer_or(node, "N", 0);
  if (packed == nullptr || packed->dtype() != DType::UInt8 || (bits != 4 && bits != 2) ||
      columns <= 0 || packed->size() % columns != 0)
    return;
  std::vector<std::uint8_t> each;
  for (const std::uint8_t byte : packed->to_vector<std::uint8_t>()) {
    for (int bit = 0; bit < 8; bit += static_cast<int>(bits))
      each.push_back(byte >> bit & ((1 << bits) - 1));
  }
  while (body.constants.contains(node.inputs[3])) node.inputs[3] += " unpacked";
  body.constants.emplace(node.inputs[3],
                         as_weight(array(each, {columns, std::ssize(each) / columns})));
  node.reads.push_back(node.inputs[3]);
  node.attributes.emplace(kHasUnpackedZeros, Shape{1});
}

}  // namespace

void gather_before_dequantizing(Body& body) {
  std::map<std::string, Node> tables;
  std::vector<Node> nodes;
  for (Node& node : body.nodes) {
    const auto is_number = [&](std::size_t input) {
      const NDArray* constant = constant_at(body, node, input);
      return input >= node.inputs.size() || (constant != nullptr && constant->size() == 1);
    };
    if (name_of(node) == "DequantizeLinear" && constant_at(body, node, 0) != nullptr &&
        is_number(1) && is_number(2) && integer_or(node, "block_size", 0) == 0)
      tables.emplace(node.outputs[0], node);
    const auto table = name_of(node) == "Gather" ? tables.find(node.inputs[0]) : tables.end();
    if (table == tables.end()) {
      nodes.push_back(std::move(node));
      continue;
    }
    Node scaling = table->second;
    node.reads[0] = node.inputs[0] = scaling.inputs[0];
    scaling.reads[0] = scaling.inputs[0] = node.outputs[0] + " as integers";
    scaling.outputs = std::exchange(node.outputs, {scaling.inputs[0]});
    nodes.push_back(std::move(node));
    nodes.push_back(std::move(scaling));
  }
  body.nodes = std::move(nodes);
}

std::set<std::string> names_of_weights(const Body& body) {
  std::set<std::string> dequantized, weights, others(body.outputs.begin(), body.outputs.end());
  for (const Node& node : body.nodes) {
    const std::string_view op = name_of(node);
    if (op.ends_with("DequantizeLinear"))
      dequantized.insert(node.outputs.begin(), node.outputs.end());
    const NDArray* given = constant_at(body, node, 1);
    const std::int64_t groups = integer_or(node, "group", 1);
    const bool takes_integers =
        given != nullptr && given->ndim() >= 2 &&
        (op == "Conv" ? dequantized.contains(node.inputs[0]) &&
                            (groups == 1 || given->shape(0) / kFewestGroupOutputs >= groups)
                      : op.ends_with("MatMul") || op.ends_with("Gemm"));
    for (const std::string& name : node.reads)
      (takes_integers && name == node.inputs[1] ? weights : others).insert(name);
  }
  std::erase_if(weights, [&](const std::string& name) { return others.contains(name); });
  return weights;
}

bool dequantizes(const Graph& work) {
  std::int64_t bytes = 0, other_bytes = 0;
  for (std::size_t i = 0; i < work.size(); ++i) {
    const GraphNode node = work.node(i);
    if (node.op == "tensor") {
      (ir::is_byte(node.dtype) ? bytes : other_bytes) +=
          static_cast<std::int64_t>(ir::byte_count(node.shape, node.dtype));
    }
    constexpr auto kOps = std::to_array<std::string_view>(
        {"and", "broadcast", "cast", "constant", "iota", "mul", "reshape", "scalar", "shr", "slice",
         "sub", "tensor", "transpose"});
    if (std::ranges::count(kOps, node.op) == 0) return false;
  }
  return bytes > 0 && bytes >= other_bytes && is_floating(work.node(work.outputs()[0]).dtype);
}

void simplify_zero_points(Body& body) {
  const frontend::DefaultDevice host(Device::reference());
  for (Node& node : body.nodes) {
    if (name_of(node) == "com.microsoft.MatMulNBits") unpack_zero_points(body, node);
    for (const auto& [op, input] : kZeroPoints) {
      const NDArray* zero = name_of(node) == op ? constant_at(body, node, input) : nullptr;
      if (zero != nullptr && is_all_zero(*zero)) node.inputs[input].clear();
    }
  }
}

}  // namespace lazuli::onnx
