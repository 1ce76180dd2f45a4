// The files that a model's tensors are read from: its own, and those of its external data.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "frontend/io/file.hpp"
#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {

class ModelFiles {
 public:
  explicit ModelFiles(std::filesystem::path model) : model_(std::move(model)) {}

  [[nodiscard]] const std::filesystem::path& model() const { return model_; }

  // The bytes of large initializers stay in the file, as if they were external data. They are then
  // read once, straight into their arrays.
  proto::ModelProto parse();

  // For a tensor whose data is external.
  NDArray read(const proto::TensorProto& tensor, const Shape& shape, DType dtype);

 private:
  std::filesystem::path model_;
  std::optional<frontend::FileReader> own_;
  // Most models have one file of data, but some have one for each tensor.
  std::optional<frontend::FileReader> latest_;
  std::string latest_location_;
};

}  // namespace lazuli::onnx
