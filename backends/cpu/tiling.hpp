// How a loop program is cut into tiles. It depends on shapes and strides, but never on the number
// of threads, so neither does the order of any sum.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/reading.hpp"
#include "backends/cpu/stage.hpp"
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
  bool may_interleave = false;
  int most_vectors = kMostVectors;  // That the main loop of a stage takes at a time.
  double cycles = 0;                // The cost model's estimate, for the whole program.

  [[nodiscard]] std::int64_t rows() const { return axes[row_axis].block; }
  [[nodiscard]] std::int64_t columns() const { return axes[column_axis].block; }
  [[nodiscard]] bool reduces_along_vectors() const { return axes[column_axis].reduced; }
};

// The form of a program, and its tiling, that the cost model finds cheapest.
struct LoopDesign {
  ir::LoopProgram program;
  Tiling tiling;
};

LoopDesign design_loop(const ir::LoopProgram& program, int vector_bytes);
// All that it chooses from, with the usual one first.
std::vector<LoopDesign> loop_designs(const ir::LoopProgram& program, int vector_bytes);

}  // namespace lazuli::cpu
