// The arrays that a command gives to its graph or model.
#pragma once

#include <lazuli/onnx.hpp>

#include "commands.hpp"

namespace cli {

using Input = lz::onnx::TensorInfo;

Input input_like(const std::string& name, lz::DType dtype, const lz::Shape& shape);

// In order. All but placeholders are evaluated.
Arrays load_inputs(const std::vector<Input>& inputs, const Options& options, MissingInput missing);

}  // namespace cli
