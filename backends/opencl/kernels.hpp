// Builds generated kernels for a device, and launches them.
#pragma once

#include <span>

#include "backends/opencl/generate.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::ocl {

struct Order {
  const ir::Step* step;
  Variant variant;
};

// A kernel for each.
runtime::Kernels compile(const ir::Plan& plan, std::span<const Order> orders, int device);

}  // namespace lazuli::ocl
