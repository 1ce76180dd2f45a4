#include "tests/onnx/models.hpp"

#include <onnx/defs/parser.h>

#include "frontend/onnx/proto.hpp"

namespace lazuli::testing {

std::string onnx_bytes(const std::string& text, int opset,
                       const std::map<std::string, NDArray>& weights) {
  const char* classical = has(text, "ai.onnx.ml.") ? R"(, "ai.onnx.ml": 3)" : "";
  const std::string whole =
      cat(R"(<ir_version: 10, opset_import: ["": )", opset, classical, R"(, "local": 1]> )", text);
  onnx::proto::ModelProto model;
  const auto status = onnx::proto::OnnxParser::Parse(model, whole.c_str());
  if (!status.IsOK()) throw std::invalid_argument(status.ErrorMessage());
  for (const auto& [name, array] : weights) {
    onnx::proto::TensorProto& tensor = *model.mutable_graph()->add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::onnx_type(array.dtype()));
    for (const std::int64_t size : array.shape()) tensor.add_dims(size);
    const std::vector<std::byte> bytes = array.to_bytes();
    tensor.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return model.SerializeAsString();
}

onnx::Model onnx_model(const std::string& text, int opset,
                       const std::map<std::string, NDArray>& weights) {
  const TemporaryFolder folder;
  return onnx::load(folder.write("test.onnx", onnx_bytes(text, opset, weights)));
}

}  // namespace lazuli::testing
