// Two forms that the loop fuser and lowering must both know, since each is one step.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::passes {

// The pieces that each loop of the node writes, in order. That is one, or a few that take turns
// element by element, as the colours of an image do. Empty pieces have no loop.
std::vector<std::vector<ir::Piece>> pieces_by_loop(
    const ir::Graph& graph, const ir::Node& node,
    const std::function<bool(ir::ValueId)>& is_opened);

// Whether the node gathers the values that its indices sort.
bool gathers_sorted(const ir::Graph& graph, const ir::Node& node);

}  // namespace lazuli::passes
