// Reads a model, and has libonnx check it, bring it up to opset 7 and inline its functions.
#include <onnx/checker.h>
#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <fstream>

#include "frontend/io/file.hpp"
#include "frontend/onnx/proto.hpp"
#include "ir/dims.hpp"

namespace lazuli::onnx {
namespace {

constexpr int kOldestOpset = 7;

proto::ModelProto parse(const std::filesystem::path& path) {
  if (frontend::FileReader(path).left() > INT32_MAX)
    fail("a model may take at most 2 GiB; save its weights as external data");
  std::ifstream file(path, std::ios::binary);
  proto::ModelProto model;
  if (!model.ParseFromIstream(&file))
    fail("it is no ONNX model, or it is damaged or cut short: protobuf cannot parse it");
  if (!model.has_graph()) fail("it is no ONNX model, or it is cut short: it has no graph");
  return model;
}

void check_versions(const proto::ModelProto& model) {
  if (model.ir_version() < 3 || model.ir_version() > proto::IR_VERSION) {
    fail("its IR version is ", model.ir_version(), ", and lazuli reads 3 to ",
         static_cast<int>(proto::IR_VERSION));
  }
  if (model.opset_import().empty()) fail("it names no opset, so it may be cut short");
  const auto& known = proto::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  for (const proto::OperatorSetIdProto& opset : model.opset_import()) {
    const auto range = known.find(domain_of(opset));
    if (range != known.end() && (opset.version() < 1 || opset.version() > range->second.second))
      fail("it uses opset ", opset.version(), ", and the newest is ", range->second.second);
  }
}

// The checker insists on a shape for each input and output, which many files lack and no runtime
// needs. So this notes what is declared, and then gives it one.
TensorInfo declaration(proto::ValueInfoProto& value) {
  TensorInfo info{value.name(), find_dtype(value.type().tensor_type().elem_type()), std::nullopt};
  if (!value.type().has_tensor_type()) return info;
  proto::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  if (std::cmp_greater(type.shape().dim_size(), ir::kMaxRank))
    fail('"', value.name(), "\" has over ", ir::kMaxRank, " axes, the most that an array may have");
  if (type.has_shape()) info.shape.emplace();
  for (const auto& dimension : type.mutable_shape()->dim()) {
    const bool is_fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
    info.shape->push_back(
        {is_fixed ? std::optional(dimension.dim_value()) : std::nullopt, dimension.dim_param()});
  }
  return info;
}

// `check_model` would either parse the file again, or look for external data in the working folder.
void check(const proto::ModelProto& model, const std::filesystem::path& folder) {
  proto::checker::CheckerContext context;
  context.set_ir_version(static_cast<int>(model.ir_version()));
  context.set_opset_imports(opsets_of(model));
  context.set_model_dir(folder);
  const proto::checker::LexicalScopeContext names;
  proto::checker::check_graph(model.graph(), context, names);
  proto::checker::check_function_call_cycles(model);
  proto::checker::check_model_local_functions(model, context, names);
}

// Calls `visit` on every node, in subgraphs too.
template <class Nodes, class Visit>
void for_each_node(Nodes& nodes, const Visit& visit) {
  for (proto::NodeProto& node : nodes) {
    visit(node);
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_node(*attribute.mutable_g()->mutable_node(), visit);
    }
  }
}

// Shape inference multiplies sizes without a check, and then divides by the product.
void refuse_huge_numbers(const proto::NodeProto& node) {
  for (const proto::AttributeProto& attribute : node.attribute()) {
    const auto fits = [](std::int64_t number) { return std::in_range<std::int32_t>(number); };
    // These two take the largest number for "to the end".
    const bool is_bound = attribute.name() == "starts" || attribute.name() == "ends";
    if (!fits(attribute.i()) || (!is_bound && !std::ranges::all_of(attribute.ints(), fits)))
      fail("the attribute ", attribute.name(), " of ", node.op_type(), " is out of range");
  }
}

// The inliner drops the attributes that a call leaves to its function's defaults.
void inline_functions(proto::ModelProto& model) {
  const auto complete_call = [&](proto::NodeProto& node) {
    for (const proto::FunctionProto& function : model.functions()) {
      if (function.name() == node.op_type() && function.domain() == node.domain() &&
          function.overload() == node.overload()) {
        for (const proto::AttributeProto& fallback : function.attribute_proto())
          add_default(node, fallback);
      }
    }
  };
  for_each_node(*model.mutable_graph()->mutable_node(), complete_call);
  for (proto::FunctionProto& function : *model.mutable_functions())
    for_each_node(*function.mutable_node(), complete_call);
  proto::inliner::InlineLocalFunctions(model, true);
}

Program read(const std::filesystem::path& path) {
  proto::ModelProto model = parse(path);
  check_versions(model);
  proto::GraphProto& graph = *model.mutable_graph();
  if (graph.name().empty()) graph.set_name("main");
  Program program;
  for (auto& input : *graph.mutable_input()) program.inputs.push_back(declaration(input));
  for (auto& output : *graph.mutable_output()) {
    program.outputs.push_back(declaration(output));
    if (output.type().value_case() != proto::TypeProto::VALUE_NOT_SET) continue;
    output.mutable_type()->mutable_tensor_type()->set_elem_type(proto::TensorProto::FLOAT);
    declaration(output);
  }

  const std::filesystem::path file = std::filesystem::absolute(path);
  // Nodes keep the file's own opset, since the converter overlooks that PRelu changed its meaning.
  Opsets opsets = opsets_of(model);
  if (opsets.contains("") && opsets.at("") < kOldestOpset) {
    check(model, file.parent_path());
    for_each_node(*graph.mutable_node(), refuse_huge_numbers);
    proto::shape_inference::InferShapes(model);
    model = proto::version_conversion::ConvertVersion(model, kOldestOpset);
    refuse_unsupported(model);
  } else {
    refuse_unsupported(model);
    check(model, file.parent_path());
  }
  inline_functions(model);
  opsets.merge(opsets_of(model));  // The functions may have brought other domains.

  program.body = take_graph(*model.mutable_graph(), opsets, file);
  std::erase_if(program.inputs, [&](const TensorInfo& input) {
    return program.body.constants.contains(input.name);
  });
  return program;
}

}  // namespace

Program read_program(const std::filesystem::path& path) {
  return calling_libonnx([&] { return read(path); });
}

}  // namespace lazuli::onnx
