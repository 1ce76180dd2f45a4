// From a fused graph to a plan.
#pragma once

#include <string_view>
#include <vector>

#include "ir/target.hpp"

namespace lazuli::passes {

// Forms bands of the steps that `lower` gave, chooses how each runs, and places the buffers. For a
// body, `body` is the form of its op.
ir::Plan make_plan(ir::Graph graph, std::vector<ir::Step> steps, const ir::Target& target,
                   bool forms_bands, std::optional<ir::LoopForm> body = std::nullopt);

// The backend that the target would choose for each kernel of a graph, which need not be legal yet.
std::vector<std::string_view> kernel_backends(const ir::Graph& graph, const ir::Target& target);
// And the one that it chooses for loops.
std::string_view loop_backend(const ir::Target& target);

}  // namespace lazuli::passes
