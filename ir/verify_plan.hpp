// Checks a plan before it runs. A fault here would otherwise show as a wrong number or a crash.
#pragma once

#include <optional>
#include <string>

#include "ir/plan.hpp"

namespace lazuli::ir {

// What is wrong with the plan's first bad step, or with its outputs. In a right plan, every step
// has a backend, stays inside its buffers, and finds each value that it reads still in memory.
std::optional<std::string> check_plan(const Plan& plan);

}  // namespace lazuli::ir
