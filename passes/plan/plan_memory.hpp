// Gives each stored value of a plan its place in memory.
#pragma once

#include "ir/plan.hpp"

namespace lazuli::passes {

// Fills in the slots, constants, results and arena size from the graph and the steps.
void plan_memory(ir::Plan& plan, std::size_t largest_buffer, std::optional<ir::LoopForm> body);

}  // namespace lazuli::passes
