// The step of a loop or a branch, with the plans of its bodies.
#pragma once

#include <vector>

#include "ir/target.hpp"

namespace lazuli::passes {

// `results` are all those of one control op, in order.
ir::Step lower_control(const ir::Graph& graph, const std::vector<ir::ValueId>& results,
                       const ir::Target& target, bool forms_bands);

}  // namespace lazuli::passes
