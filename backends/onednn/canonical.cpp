#include "backends/onednn/canonical.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

namespace lazuli::onednn {
namespace {

constexpr std::size_t kMaxRank = 12;

// Axes `outer` and `outer + 1` as one, if the layout is contiguous or broadcast over both.
bool join_axes(ir::Layout& layout, std::size_t outer, std::int64_t joined_size) {
  const std::int64_t size = layout.shape[outer] * layout.shape[outer + 1];
  if (size != 1 && size != joined_size) return false;
  if (layout.shape[outer + 1] == 1) {
    layout.strides[outer + 1] = layout.strides[outer];
  } else if (layout.shape[outer] != 1 &&
             layout.strides[outer] != layout.strides[outer + 1] * layout.shape[outer + 1]) {
    return false;
  }
  layout.shape[outer + 1] = size;
  layout.shape[outer] = 1;
  return true;
}

// Moves a batch axis into the next axis. Into the rows, that makes one large matmul of many.
void try_join(ir::Contraction& problem, std::size_t outer) {
  ir::Contraction joined = problem;
  const std::int64_t size = problem.shape[outer] * problem.shape[outer + 1];
  const bool into_rows = outer + 3 == problem.shape.size();
  bool fits = into_rows ? problem.b.shape[outer] == 1 : join_axes(joined.b, outer, size);
  fits = fits && join_axes(joined.a, outer, size);
  for (ir::Layout& operand : joined.operands) fits = fits && join_axes(operand, outer, size);
  if (!fits) return;
  joined.shape[outer] = 1;
  joined.shape[outer + 1] = size;
  problem = std::move(joined);
}

// Drops the batch axes of size 1, and then puts some before the matrix until there are `rank` axes.
void keep_axes(ir::Layout& layout, const Shape& result, std::size_t rank) {
  ir::Layout kept{layout.offset, {}, {}};
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (result[i] == 1 && i + 2 < result.size()) continue;
    while (i + 2 == result.size() && kept.shape.size() + 2 < rank) {
      kept.shape.push_back(1);
      kept.strides.push_back(0);
    }
    kept.shape.push_back(layout.shape[i]);
    kept.strides.push_back(layout.strides[i]);
  }
  layout = std::move(kept);
}

// oneDNN wants a unit stride in the matrix and no axis inside another's extent, and it looks at the
// strides of axes of size 1 too.
bool settle_strides(ir::Layout& layout) {
  const std::size_t last = layout.shape.size() - 1;
  std::vector<std::size_t> order(layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t i) { return layout.shape[i] == 1; });
  std::ranges::sort(order, {}, [&](std::size_t i) { return layout.strides[i]; });
  std::int64_t span = 1;
  for (const std::size_t i : order) {
    if (layout.strides[i] < span) return false;
    span = layout.strides[i] * layout.shape[i];
  }
  if (layout.shape[last] == 1) layout.strides[last] = 1;
  if (layout.shape[last - 1] == 1) {
    if (layout.strides[last] != 1) return false;
    layout.strides[last - 1] = layout.shape[last];
  }
  span = 1;
  for (std::size_t i = last + 1; i-- > 0;) {
    if (layout.shape[i] == 1 && i + 1 < last) layout.strides[i] = span;
    span = ir::greatest(span, layout.strides[i] * layout.shape[i]);
  }
  return layout.strides[last] == 1 || layout.strides[last - 1] == 1;
}

}  // namespace

std::optional<ir::Contraction> canonical_form(ir::Contraction problem, std::size_t min_rank) {
  for (std::size_t outer = 0; outer + 2 < problem.shape.size(); ++outer) try_join(problem, outer);
  ir::Layout result = ir::Layout::row_major(problem.shape);
  keep_axes(result, problem.shape, min_rank);
  keep_axes(problem.a, problem.shape, min_rank);
  keep_axes(problem.b, problem.shape, min_rank);
  for (ir::Layout& operand : problem.operands) {
    keep_axes(operand, problem.shape, min_rank);
    if (!operand.is_row_major()) return std::nullopt;
    operand.strides = ir::row_major_strides(operand.shape);
  }
  problem.shape = result.shape;
  const std::int64_t longest = std::max(std::ranges::max(problem.shape), problem.depth());
  // With no depth, oneDNN reports success and writes nothing.
  if (problem.depth() == 0 || problem.shape.size() > kMaxRank ||
      longest > std::numeric_limits<std::int32_t>::max() || !settle_strides(problem.a) ||
      !settle_strides(problem.b)) {
    return std::nullopt;
  }
  return problem;
}

}  // namespace lazuli::onednn
