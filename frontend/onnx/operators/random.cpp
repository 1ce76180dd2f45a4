// Random numbers.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

Family random_operators() { return {}; }

}  // namespace lazuli::onnx
