// Compiles the steps of a plan for a device, and launches them.
#pragma once

#include "ir/plan.hpp"
#include "runtime/backend.hpp"

namespace lazuli::ocl {

// A kernel for each step.
runtime::Kernels compile(const ir::Plan& plan, std::span<const std::size_t> wanted, int device,
                         const runtime::Backend& backend);

}  // namespace lazuli::ocl
