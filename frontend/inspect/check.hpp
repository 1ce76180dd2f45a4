// Compares a plan with the reference interpreter, one kernel at a time.
#pragma once

#include <span>

#include "lazuli/explain.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

// Runs the plan of `report` on these buffers.
CheckResult check_kernels(const Report& report, std::span<const runtime::Binding> inputs);

}  // namespace lazuli::frontend
