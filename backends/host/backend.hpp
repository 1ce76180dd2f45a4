// The CPU's kernels that nothing fuses into, and that are therefore plain C++: scans, sorts,
// scatters and collectives.
#pragma once

#include <memory>

#include "ir/exchange.hpp"
#include "ir/lines.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::host {

inline constexpr const char* kName = "host";
inline constexpr const char* kExchangeName = "mpi";

std::unique_ptr<runtime::Kernel> make_kernel(const ir::LineProblem& problem, int threads);
std::unique_ptr<runtime::Kernel> make_kernel(const ir::Exchange& exchange);

}  // namespace lazuli::host
