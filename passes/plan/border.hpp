// An update writes its base, and then its patch over that. Where the patch is most of the array, as
// in a padding or a step of a stencil, only the base's border is worth writing.
#pragma once

#include <vector>

#include "ir/plan.hpp"
#include "ir/thresholds.hpp"

namespace lazuli::passes {

// Replaces the first of the update's steps with one for each side of the patch, if that pays.
void keep_to_border(const ir::Graph& graph, const ir::Node& update,
                    const ir::Thresholds& thresholds, std::vector<ir::Step>& steps);

}  // namespace lazuli::passes
