// Splits a loop program into stages. A task runs them in order: one pass over its rows for each
// level of reductions, and minor stages for the work that is done once per row.
//
//   softmax:  max  ->  exp, which is cached, and sum  ->  divide and store
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cpu/stage.hpp"
#include "backends/cpu/tiling.hpp"

namespace lazuli::cpu {

// Where a stage's operand lies.
struct OperandSource {
  enum class Space : std::uint8_t {
    Program,      // At the program's access number `place`.
    State,        // `place` bytes into the task's values, which are one for each of its rows.
    Accumulator,  // The same, but each chunk has its own.
    Cache,        // `place` bytes into the worker's scratch, with one tile after another.
  };

  Space space = Space::Program;
  std::size_t place = 0;
  DType dtype = DType::Unknown;
  bool is_written = false;
  // What the stage is told: for a packed operand, the strides of its copy.
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::optional<std::size_t> packed_at = std::nullopt;  // In the worker's scratch.
  std::int64_t ahead = 0;        // Elements from this tile to the one that is prefetched.
  std::int64_t fold_stride = 0;  // As the stage is told.
};

struct StageLayout {
  std::vector<OperandSource> sources;
  std::size_t row_axis = 0;
  std::size_t column_axis = 0;
};

struct Staging {
  std::vector<Stage> stages;
  std::vector<StageLayout> layouts;
  std::size_t state_bytes = 0;    // For each task and chunk.
  std::size_t scratch_bytes = 0;  // For each worker.
  std::int64_t tile_pitch = 0;    // Elements from row to row of a cached tile.
};

// Whether a loop's operands come from main memory, and whether its results go there.
struct Spills {
  bool reads = false;
  bool writes = false;
};

Staging split_into_stages(const ir::LoopProgram& program, const Tiling& tiling, Spills spills = {});

}  // namespace lazuli::cpu
