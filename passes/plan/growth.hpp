// Finds the results that are an input with a little more at its end.
#pragma once

#include "ir/plan.hpp"

namespace lazuli::passes {

// The plan's buffers must have been placed.
void mark_growth(ir::Plan& plan);

}  // namespace lazuli::passes
