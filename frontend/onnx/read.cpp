// Reads a model from its file, and checks it.
#include <onnx/checker.h>

#include <array>
#include <future>

#include "frontend/onnx/model_files.hpp"

namespace lazuli::onnx {
namespace {

proto::ModelProto parse(ModelFiles& files) {
  proto::ModelProto model = files.parse();
  if (!model.has_graph()) fail("it is no ONNX model, or it is cut short: it has no graph");
  if (model.ir_version() > proto::IR_VERSION) {
    fail("its IR version is ", model.ir_version(), ", and the newest is ",
         static_cast<int>(proto::IR_VERSION));
  }
  if (model.opset_import().empty()) fail("it names no opset, so it may be cut short");
  return model;
}

// The definition that a node must fit.
const proto::OpSchema* schema_to_check(const proto::NodeProto& node) {
  const proto::OpSchema* schema = schema_of(node);
  // Exporters write the withdrawn first version of the one, and the newer attributes of the other.
  const bool takes_newest =
      schema != nullptr && node.domain().empty() &&
      (node.op_type() == "GroupNormalization" || node.op_type() == "Constant");
  return takes_newest ? proto::OpSchemaRegistry::Schema(node.op_type()) : schema;
}

// Checks each node's inputs, outputs and attributes against its operator's definition. libonnx's
// check of a whole graph would refuse much that is harmless, such as any link to external data.
void check_nodes(proto::ModelProto& model) {
  proto::checker::CheckerContext context;
  context.set_ir_version(proto::IR_VERSION);
  for_each_node(*model.mutable_graph(), [&](const proto::NodeProto& node) {
    const proto::OpSchema* schema = schema_to_check(node);
    if (schema == nullptr) return;  // The survey lists it.
    try {
      for (const proto::AttributeProto& attribute : node.attribute()) {
        // Subgraphs get their turn, and tensors are checked when they are read.
        if (!attribute.has_g() && !attribute.has_t() && !attribute.has_sparse_tensor())
          proto::checker::check_attribute(attribute, context, {});
      }
      if (!precedes_its_opset(node)) return schema->Verify(node);
      // Before it was standard, an operator may have had other attributes.
      proto::OpSchema(*schema).AllowUncheckedAttributes().Verify(node);
    } catch (const proto::checker::ValidationError& error) {
      fail(label_of(node), " (node ", origin_of(node).number, ") is invalid: ", error.what());
    }
  });
}

// Reading a model keeps one core busy, so another compiles what its products will need. That ends
// with the reading, since the caller may then fork.
std::future<void> prepare_products(const proto::GraphProto& graph) {
  const auto is_product = [](const proto::NodeProto& node) {
    return node.op_type() == "MatMul" || node.op_type() == "Gemm" || node.op_type() == "Conv";
  };
  const auto is_grouped = [](const proto::NodeProto& node) {
    return std::ranges::any_of(node.attribute(), [](const auto& attribute) {
      return attribute.name() == "group" && attribute.i() > 1;
    });
  };
  const auto is_weight = [](const proto::TensorProto& tensor) {
    return tensor.data_type() == proto::TensorProto::FLOAT &&
           tensor.data_location() == proto::TensorProto::EXTERNAL;
  };
  if (std::ranges::none_of(graph.node(), is_product) ||
      std::ranges::none_of(graph.initializer(), is_weight))
    return {};
  return detail::prepare_products(std::ranges::any_of(graph.node(), is_grouped));
}

std::vector<TensorInfo> listed_weights(const proto::GraphProto& graph) {
  std::unordered_map<std::string_view, std::int64_t> types;
  for (const auto& tensor : graph.initializer()) types[tensor.name()] = tensor.data_type();
  for (const auto& tensor : graph.sparse_initializer())
    types[tensor.values().name()] = tensor.values().data_type();
  std::vector<TensorInfo> listed;
  for (const auto& input : graph.input()) {
    const auto weight = types.extract(input.name());
    if (weight.empty()) continue;
    listed.push_back(info_of(input));
    listed.back().dtype = find_dtype(weight.mapped());
  }
  return listed;
}

// Gives `kRandomKeys` to the graph and to each node that may draw. Returns whether there is one.
bool add_random_keys(proto::GraphProto& graph) {
  constexpr auto kRandom =
      std::to_array<std::string_view>({"Bernoulli", "Multinomial", "RandomNormal",
                                       "RandomNormalLike", "RandomUniform", "RandomUniformLike"});
  bool draws = false;
  for_each_node(graph, [&](proto::NodeProto& node) {
    const std::string name = operator_name(node);
    const bool may_train = name == "Dropout" && node.input_size() == 3 && !node.input(2).empty();
    if (!may_train && std::ranges::count(kRandom, name) == 0) return;
    node.add_input(std::string(kRandomKeys));
    draws = true;
  });
  if (draws) graph.add_input()->set_name(std::string(kRandomKeys));
  return draws;
}

Program read(const std::filesystem::path& path) {
  ModelFiles files(path);
  proto::ModelProto model = parse(files);
  [[maybe_unused]] const std::future<void> preparing = prepare_products(model.graph());
  Program program;
  program.optional_inputs = listed_weights(model.graph());
  tidy(model);
  for (const auto& input : model.graph().input()) program.inputs.push_back(info_of(input));
  for (const auto& output : model.graph().output()) program.outputs.push_back(info_of(output));

  const Opsets opsets = opsets_of(model);
  if (opsets.contains("") && opsets.at("") < kOldestOpset) {
    check_nodes(model);
    convert_to_oldest_opset(model);
    refuse_unsupported(model);
  } else {
    refuse_unsupported(model);
    inline_functions(model);
    check_nodes(model);
  }
  program.takes_keys = add_random_keys(*model.mutable_graph());
  if (program.takes_keys) program.inputs.push_back({std::string(kRandomKeys), DType::UInt64, {}});
  program.body = take_graph(*model.mutable_graph(), files);
  return program;
}

}  // namespace

Program read_program(const std::filesystem::path& path) {
  return calling_libonnx([&] { return read(path); });
}

}  // namespace lazuli::onnx
