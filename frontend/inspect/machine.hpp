// Measures what this machine can do.
#pragma once

#include "lazuli/explain.hpp"

namespace lazuli::frontend {

// Takes a few tenths of a second, once for each number of threads.
Report::Limits machine_limits(int threads);

}  // namespace lazuli::frontend
