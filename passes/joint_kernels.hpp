// Two forms that the loop fuser and lowering must both know, since each is one step.
#pragma once

#include <span>

#include "ir/graph.hpp"

namespace lazuli::passes {

// How many pieces, from the first on, take turns element by element, as the colours of an image do.
// One loop writes them all. It is at least 1.
std::size_t count_interleaved(std::span<const ir::Piece> pieces);

// Whether the node gathers the values that its indices sort.
bool gathers_sorted(const ir::Graph& graph, const ir::Node& node);

}  // namespace lazuli::passes
