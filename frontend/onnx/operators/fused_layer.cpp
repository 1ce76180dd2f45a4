// ONNX Runtime's operators that stand for a few of the standard's.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

Family fused_layer_operators() { return {}; }

}  // namespace lazuli::onnx
