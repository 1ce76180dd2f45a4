// ONNX Runtime's operators for attention.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

Family fused_attention_operators() { return {}; }

}  // namespace lazuli::onnx
