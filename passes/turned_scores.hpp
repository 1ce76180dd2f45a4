// Finds attention whose keys are not the last axis, as in `softmax(k @ q^T, axis = -2)`. The
// `layout` pass turns it, so that it has the form that passes/score_regions.hpp describes.
#pragma once

#include <unordered_set>

#include "ir/graph.hpp"

namespace lazuli::passes {

// The matmuls among such scores that have a row for each key, and the transposes among them.
std::unordered_set<ir::ValueId> find_turned_scores(const ir::Graph& graph);

}  // namespace lazuli::passes
