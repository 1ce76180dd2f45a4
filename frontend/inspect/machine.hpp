// Measures what a device can do.
#pragma once

#include <span>

#include "lazuli/explain.hpp"

namespace lazuli::frontend {

// The best of several tries. Takes about a second, once for each device and number of threads.
Report::Limits machine_limits(Device device, int threads);

// The machine may have been busy during all of those tries, so no limit stays below the rate that
// one of these kernels has reached.
Report::Limits raised_to_reach(Report::Limits limits, std::span<const KernelReport> kernels);

}  // namespace lazuli::frontend
