// ONNX Runtime's operators on quantised tensors.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

Family quantized_layer_operators() { return {}; }

}  // namespace lazuli::onnx
