// From the kernels of a fused graph to the steps of a plan.
#pragma once

#include <optional>
#include <vector>

#include "ir/target.hpp"
#include "passes/plan/loop_writer.hpp"

namespace lazuli::passes {

// The steps of every kernel, in order. Those with equal work share it. `forms_bands` is for the
// plans of bodies.
std::vector<ir::Step> lower(const ir::Graph& graph, const ir::Target& target, bool forms_bands);

// The step that stores all of these ascending values, if loops and contractions compute them and
// one step can.
std::optional<ir::Step> try_lower_step(const ir::Graph& graph,
                                       const std::vector<ir::ValueId>& roots,
                                       const ir::Thresholds& thresholds);

// Whether the kernel that stores this node is a sort that stores no positions.
bool is_sort_of_values(const ir::Graph& graph, const ir::Node& root);

// Whether the kernel that stores this node is one loop, which could store other values too.
bool is_single_loop(const ir::Node& root);

// The loop that stores all of these ascending values, if one loop can. It loads the
// results of contractions, whether they are stored or not.
std::optional<Loop> try_lower_loop(const ir::Graph& graph, const std::vector<ir::ValueId>& roots,
                                   bool may_fold = false);

}  // namespace lazuli::passes
