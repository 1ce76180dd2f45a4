#include "backends/cpu/reading.hpp"

#include <algorithm>

namespace lazuli::cpu {

std::vector<Reading> plan_readings(const ir::LoopProgram& program, std::size_t axis,
                                   bool may_interleave) {
  using enum Reading::Way;
  const std::vector<ir::Access>& accesses = program.accesses;
  std::vector<Reading> readings(accesses.size());
  std::vector<int> close;
  for (int i = 0; i < std::ssize(accesses); ++i) {
    if (!is_strided(accesses[i], axis)) continue;
    readings[i] = {Packed, i};
    const std::int64_t stride = accesses[i].strides[axis];
    if (may_interleave && stride > 0 && stride <= ir::kMaxInterleaved &&
        accesses[i].fold_stride == 0)
      close.push_back(i);
  }
  std::ranges::stable_sort(close, {}, [&](int i) { return accesses[i].offset; });
  for (const int first : close) {
    if (readings[first].way == Interleaved) continue;
    const ir::Access& own = accesses[first];
    std::vector<int> group;
    std::ranges::copy_if(close, std::back_inserter(group), [&](int i) {
      const std::int64_t phase = accesses[i].offset - own.offset;
      return accesses[i].buffer == own.buffer && accesses[i].strides == own.strides && phase >= 0 &&
             phase < own.strides[axis];
    });
    // A store of whole vectors must have a value for every element.
    const bool is_written = std::ranges::count(program.stores, first, &ir::Store::access) > 0;
    if (is_written && std::ssize(group) != own.strides[axis]) continue;
    for (const int i : group) readings[i] = {Interleaved, first};
  }
  return readings;
}

}  // namespace lazuli::cpu
