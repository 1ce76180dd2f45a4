// From a recorded graph to a plan.
#pragma once

#include "ir/plan.hpp"
#include "passes/passes.hpp"

namespace lazuli::passes {

// Runs every pass, lowers the kernels to steps, and plans their memory.
ir::Plan make_plan(ir::Graph graph, const Context& context);

}  // namespace lazuli::passes
