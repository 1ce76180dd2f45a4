// The totals that a stage accumulates, in the state of a task.
#pragma once

#include <cstddef>

#include "backends/cpu/staging.hpp"

namespace lazuli::cpu {

// Each of the stage's accumulations has this many totals.
void start_totals(const Stage& stage, const StageLayout& layout, std::int64_t count,
                  std::byte* state);
// Combines the totals of a later chunk into those of the first.
void join_totals(const Stage& stage, const StageLayout& layout, std::int64_t count,
                 std::byte* first, const std::byte* later);

}  // namespace lazuli::cpu
