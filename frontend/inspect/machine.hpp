// Measures what a device can do.
#pragma once

#include "lazuli/explain.hpp"

namespace lazuli::frontend {

// Takes a few tenths of a second, once for each device and number of threads.
Report::Limits machine_limits(Device device, int threads);

}  // namespace lazuli::frontend
