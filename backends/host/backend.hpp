// The CPU's kernels that nothing fuses into, and that are therefore plain C++: scans, sorts,
// scatters.
#pragma once

#include <memory>

#include "ir/lines.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::host {

inline constexpr const char* kName = "host";

std::unique_ptr<runtime::Kernel> make_kernel(const ir::LineProblem& problem, int threads);

}  // namespace lazuli::host
