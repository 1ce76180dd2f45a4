// Compiles the steps of a plan for a device, and launches them.
#pragma once

#include "ir/plan.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::ocl {

// A kernel for each step.
runtime::Kernels compile(const ir::Plan& plan, std::span<const std::size_t> wanted, int device);

}  // namespace lazuli::ocl
