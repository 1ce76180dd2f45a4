// Writes small models for tests, from ONNX's text syntax.
#pragma once

#include <lazuli/onnx.hpp>

#include "tests/support/testing.hpp"

namespace lazuli::testing {

// The bytes of a model. `text` is a graph, and any functions after it. Initializers named in
// `weights` are added.
std::string onnx_bytes(const std::string& text, int opset = 21,
                       const std::map<std::string, NDArray>& weights = {});

onnx::Model onnx_model(const std::string& text, int opset = 21,
                       const std::map<std::string, NDArray>& weights = {});

}  // namespace lazuli::testing
