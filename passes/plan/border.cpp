#include "passes/plan/border.hpp"

#include <algorithm>

#include "ir/loop_axes.hpp"

namespace lazuli::passes {

void keep_to_border(const ir::Graph& graph, const ir::Node& update,
                    const ir::Thresholds& thresholds, std::vector<ir::Step>& steps) {
  const ir::Node& patch = graph[update.inputs[1]];
  const ir::Window window = update.attributes.window();
  if (update.size() < thresholds.concat_elements || steps.size() != 2 ||
      2 * patch.size() < update.size() || patch.size() == update.size() ||
      std::ranges::count(window.step, 1) < std::ssize(window.step))
    return;
  // Beside short rows, the border is in nearly every cache line.
  ir::Size run = itemsize(patch.dtype);
  for (std::size_t dim = patch.shape.size(); dim-- > 0;) {
    run *= patch.shape[dim];
    if (patch.shape[dim] < update.shape[dim]) break;
  }
  if (run < thresholds.border_row_bytes) return;
  // A copy may be free, unless the patch still needs what it copies.
  if (steps[0].is_copy && std::ranges::count(steps[1].buffers, steps[0].buffers[0]) == 0) return;

  ir::LoopProgram rest = *ir::loop_in(steps[0].work);
  // A bad index must be found wherever it is, and a reduction needs its rows whole.
  if (rest.has_lookup() || rest.has_rows() ||
      !ir::align_axes(rest, rest.stores[0].access, ir::Layout::row_major(update.shape)) ||
      rest.axes.size() != ir::loop_over(update.shape).axes.size())
    return;
  std::vector<ir::Step> sides;
  for (std::size_t axis = 0; const std::int64_t dim : ir::axis_origins(rest, update.shape)) {
    const auto add_side = [&](ir::Size start, ir::Size end) {
      if (start == end) return;
      ir::LoopProgram side = rest;
      ir::narrow_axis(side, axis, start, end - start);
      ir::simplify_axes(side);
      sides.push_back({0, std::move(side), steps[0].buffers, steps[0].first_written});
    };
    add_side(0, window.start[dim]);
    add_side(window.start[dim] + patch.shape[dim], update.shape[dim]);
    ir::narrow_axis(rest, axis++, window.start[dim], patch.shape[dim]);
  }
  // The patch comes first, so that it may overwrite an array that it reads for the last time.
  sides.insert(sides.begin(), std::move(steps[1]));
  steps = std::move(sides);
}

}  // namespace lazuli::passes
