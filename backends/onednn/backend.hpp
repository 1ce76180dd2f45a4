// Runs float32 and bfloat16 matmuls and convolutions, with their post-ops, on oneDNN.
#pragma once

#include <string>

#include "backends/cpu/library.hpp"

namespace lazuli::onednn {

const cpu::Library& library();

std::string version();

// Kernels that are still in use make their primitives again.
void clear_caches();

}  // namespace lazuli::onednn
