// Other ways to write a loop program, of which the cost model picks one. Each is nothing where it
// does not apply.
#pragma once

#include <optional>

#include "ir/loop_program.hpp"

namespace lazuli::cpu {

// `argmin` is recorded as two passes: the least value, and then the first position that has it.
// Here a Locate finds that position during the first.
std::optional<ir::LoopProgram> with_extremes_located(const ir::LoopProgram& program);

// Short rows become folds, so that a vector holds several rows, whose totals stay in registers.
std::optional<ir::LoopProgram> with_rows_folded(const ir::LoopProgram& program);

// A very short axis, such as the colours of a pixel, becomes copies of the instructions. Its
// accesses are then interleaved ones along the axis before it. So do the axes of a small window.
std::optional<ir::LoopProgram> with_short_axes_unrolled(const ir::LoopProgram& program);

// Whether it is `x - max(x)` in float32 or float64, which is never positive.
bool is_below_maximum(const ir::LoopProgram& program, ir::InstrId id);

// Whether a Fold takes the least of `where(condition, position, constant)` while the position
// rises. No step after the first true condition can change it.
bool stops_when_found(const ir::LoopProgram& program, const ir::Instr& fold);

}  // namespace lazuli::cpu
