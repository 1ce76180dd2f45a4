// A transposed convolution whose window is a whole number of steps, as those that upsample have.
//
// Each place within a step, or phase, meets only every step-th tap. So it is an ordinary
// convolution with a shorter window and a set of outputs for each phase, which are then dealt out.
// Generated code runs that at any size, where a library would need a new primitive for each.
#pragma once

#include <functional>
#include <optional>

#include "ir/graph.hpp"

namespace lazuli::passes {

// Nothing if the node is not of that kind. The ordinary convolution goes through `add_convolution`.
std::optional<ir::ValueId> add_by_phases(
    ir::Graph& graph, const ir::Node& transposed,
    const std::function<ir::ValueId(ir::Node)>& add_convolution);

}  // namespace lazuli::passes
