// Finds runs of steps that can take turns on tiles, so that the values between them stay in the
// cache.
#pragma once

#include <vector>

#include "ir/plan.hpp"
#include "ir/target.hpp"

namespace lazuli::passes {

// Gives the plan these steps, perhaps in another order, and the bands that start at a matmul.
void form_product_bands(ir::Plan& plan, std::vector<ir::Step> steps, const ir::Target& target);

// Adds bands of the other loops, scans, sorts and scatters.
void form_loop_bands(ir::Plan& plan, const ir::Target& target);

// For each value, how many steps read it. The caller counts as one.
std::vector<int> count_readers(const ir::Graph& graph, std::span<const ir::Step> steps);

// The program as a tile, given the corners of each access. Accesses that agree share a part.
ir::Tile as_tile(ir::LoopProgram program, std::span<const ir::Layout> corners);

}  // namespace lazuli::passes
