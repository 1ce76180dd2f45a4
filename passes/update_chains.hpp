// Chains of small updates and scatters, as a loop that fills an array makes them. Each link costs
// only its patch if it can overwrite the version of the array that the link before it made. So
// everything else that reads that version must run first, and several passes see to that.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace lazuli::passes {

// Whether it is worth storing the part to save a copy of the whole.
inline bool is_small_part(const ir::Node& part, const ir::Node& whole) {
  return part.size() > 0 && part.size() * 4 <= whole.size();
}

// The value in memory that a slice or a gather reads; kNoValue for any other op.
ir::ValueId source_of_part(const ir::Graph& graph, ir::ValueId id);

// For each value that is such a version, the link that overwrites it; kNoValue for the others.
std::vector<ir::ValueId> find_overwriters(const ir::Graph& graph);

}  // namespace lazuli::passes
