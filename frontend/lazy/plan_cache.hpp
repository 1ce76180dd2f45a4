// The plans of lazy code, by the structure of the graph that they evaluate.
#pragma once

#include <memory>

#include "frontend/lazy/capture.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

// From the cache, or built and put there.
std::shared_ptr<const runtime::Executable> find_executable(const Capture& capture, Device device);

void clear_plans();

}  // namespace lazuli::frontend
