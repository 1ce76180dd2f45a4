// A bad index must throw at the call that takes it. If only evaluation found it, then after
// `t = scatter(t, bad, v)` the variable would hold an array that can never be read, and its last
// good value would be gone. A compiled function or a model runs at once and keeps its inputs, so
// there the kernels' own check is enough.
#pragma once

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// For a gather or a scatter that is being recorded. It evaluates the indices, unless their range is
// known to fit.
void check_indices(const Node& op);

}  // namespace lazuli::frontend
