// Fourier transforms.
#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

Family signal_operators() { return {}; }

}  // namespace lazuli::onnx
