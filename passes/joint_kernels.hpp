// Two forms that the loop fuser and lowering must both know, since each is one step.
#pragma once

#include "ir/graph.hpp"

namespace lazuli::passes {

// Whether the node concatenates a few pieces element by element, as the colours of an image. One
// loop writes them all.
bool interleaves_pieces(const ir::Graph& graph, const ir::Node& node);

// Whether the node gathers the values that its indices sort.
bool gathers_sorted(const ir::Graph& graph, const ir::Node& node);

}  // namespace lazuli::passes
