// Reads a model from its file, and checks it.
#include <onnx/checker.h>

#include <fstream>

#include "frontend/io/file.hpp"
#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {
namespace {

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
  TensorInfo info = info_of(value);
  if (value.type().has_tensor_type()) value.mutable_type()->mutable_tensor_type()->mutable_shape();
  return info;
}

// The checker refuses GroupNormalization before opset 21 as deprecated, though exporters write it.
class Schemas final : public proto::ISchemaRegistry {
  const proto::OpSchema* GetSchema(const std::string& name, int opset,
                                   const std::string& domain) const override {
    const bool is_withdrawn = name == "GroupNormalization" && opset >= 18 && opset < 21;
    return proto::OpSchemaRegistry::Schema(name, is_withdrawn ? 21 : opset, domain);
  }
};

// `check_model` would either parse the file again, or look for external data in the working folder.
void check(const proto::ModelProto& model, const std::filesystem::path& folder) {
  const Schemas schemas;
  proto::checker::CheckerContext context;
  context.set_schema_registry(&schemas);
  context.set_ir_version(static_cast<int>(model.ir_version()));
  context.set_opset_imports(opsets_of(model));
  context.set_model_dir(folder);
  const proto::checker::LexicalScopeContext names;
  proto::checker::check_graph(model.graph(), context, names);
  proto::checker::check_function_call_cycles(model);
  proto::checker::check_model_local_functions(model, context, names);
}

Program read(const std::filesystem::path& path) {
  proto::ModelProto model = parse(path);
  check_versions(model);
  proto::GraphProto& graph = *model.mutable_graph();
  if (graph.name().empty()) graph.set_name("main");
  // The checker knows the standard domain by one of its two names.
  const auto rename = [](proto::NodeProto& node) { node.set_domain(domain_of(node)); };
  for_each_node(graph, rename);
  for (proto::FunctionProto& function : *model.mutable_functions()) for_each_node(function, rename);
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
    convert_to_oldest_opset(model);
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
