// How a loop program is cut into tiles. It depends on shapes and strides, but never on the number
// of threads, so neither does the order of any sum.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/loop_program.hpp"

namespace lazuli::cpu {

struct TiledAxis : ir::LoopAxis {
  std::int64_t block = 1;  // Points in one tile. More than 1 on two axes at most.
  std::int64_t tiles = 1;
};

// A task is one tile along the axes that are not reduced: some whole rows of the program.
struct Tiling {
  // The program's, and two more of extent 1. `row_axis` or `column_axis` may be one of those.
  std::vector<TiledAxis> axes;
  std::size_t row_axis = 0;
  std::size_t column_axis = 0;  // Vectors run along this one.
  std::size_t task_axis = 0;    // Where there is a reduction: the axis along which a task extends.

  std::int64_t tasks = 1;
  std::int64_t tiles_per_task = 1;
  // Where tasks are too few to share out, each is reduced in this many chunks.
  std::int64_t chunks = 1;
  // Whether a task is small enough to keep values from one pass over it to the next.
  bool caches_values = false;
  double cycles = 0;  // A rough estimate, for the whole program.

  [[nodiscard]] std::int64_t rows() const { return axes[row_axis].block; }
  [[nodiscard]] std::int64_t columns() const { return axes[column_axis].block; }
  [[nodiscard]] bool reduces_along_vectors() const { return axes[column_axis].reduced; }
};

Tiling choose_tiling(const ir::LoopProgram& program, int vector_bytes);

// An access's stride along any axis of a tiling.
inline std::int64_t stride_along(const ir::Access& access, std::size_t axis) {
  return axis < access.strides.size() ? access.strides[axis] : 0;
}

// Whether a stage with vectors along `axis` needs the access copied to or from a dense tile.
inline bool needs_packing(const ir::Access& access, std::size_t axis) {
  const std::int64_t stride = stride_along(access, axis);
  return access.buffer >= 0 && access.lookup_extent == 0 && stride != 0 && stride != 1;
}

}  // namespace lazuli::cpu
