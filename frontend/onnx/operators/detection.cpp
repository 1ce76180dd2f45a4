// Finding and cutting out boxes.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

Family detection_operators() { return {}; }

}  // namespace lazuli::onnx
