// Two scans of one length and one form that need nothing of each other, as the directions of a
// recurrent layer are. If they follow each other in a plan, they can run at the same time.
#pragma once

#include "ir/control.hpp"
#include "ir/plan.hpp"
#include "ir/target.hpp"

namespace lazuli::passes {

// Of two kernels, by the first value of each. It does not say whether one needs the other.
bool are_twin_loops(const ir::Graph& graph, ir::ValueId one, ir::ValueId other);

// Sets `Step::runs_beside_next`.
void pair_twin_loops(ir::Plan& plan, const ir::Target& target);

}  // namespace lazuli::passes
