#include "backends/cpu/tiling.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

namespace lazuli::cpu {
namespace {

// Elements in a tile that is read once, and in a task that is read several times and should stay in
// the first-level cache.
constexpr std::int64_t kTileElements = 8192;
constexpr std::int64_t kMultiPassElements = 2048;
// A task up to this size can keep a value for each element in the second-level cache.
constexpr std::int64_t kMaxCachedElements = std::int64_t{1} << 16;
// A transposed tile is large, so that both its rows and its columns are runs of several cache
// lines.
constexpr std::int64_t kTransposedElements = 65536;
constexpr std::int64_t kTransposedRows = 64;
// Columns in a tile that has packed operands, and in one that has an accumulator for each.
constexpr std::int64_t kPackedColumns = 128;
constexpr std::int64_t kAccumulatedColumns = 1024;
constexpr std::int64_t kEnoughTasks = 8;
constexpr std::int64_t kMaxChunks = 64;
constexpr double kCyclesWorthOtherCode = 10000;

class TilingChooser {
 public:
  TilingChooser(const ir::LoopProgram& program, int vector_bytes)
      : program_(program), lanes_(vector_bytes / 4) {
    for (const ir::LoopAxis& axis : program.axes) tiling_.axes.push_back({axis});
    tiling_.axes.resize(program.axes.size() + 2);
    for (const ir::LoopAxis& axis : program.axes) {
      (axis.reduced ? row_length_ : row_count_) *= axis.extent;
    }
    std::vector<bool> after_reduction;
    for (const ir::Instr& instr : program.instrs) {
      const bool reduces = instr.kind == ir::Instr::Kind::Reduce;
      const bool waits =
          std::ranges::any_of(instr.args, [&](auto arg) { return after_reduction[arg]; });
      after_reduction.push_back(reduces || waits);
      if (reduces) ++reductions_;
      if (reduces && waits) several_passes_ = true;
      if (instr.kind != ir::Instr::Kind::Constant) vector_cost_ += std::max(info(instr.op).cost, 1);
    }
    for (const ir::Store& store : program.stores) {
      if (after_reduction[store.value] && program.moves_in_row(program.accesses[store.access])) {
        several_passes_ = true;
      }
    }
  }

  Tiling choose() {
    choose_axes();
    choose_blocks();
    for (TiledAxis& axis : tiling_.axes) {
      axis.tiles = ir::ceil_div(axis.extent, axis.block);
      (axis.reduced ? tiling_.tiles_per_task : tiling_.tasks) *= axis.tiles;
    }
    const std::int64_t task_elements = tiling_.tiles_per_task * tiling_.rows() * tiling_.columns();
    if (tiling_.tasks < kEnoughTasks) {
      tiling_.chunks = std::clamp(task_elements / (4 * kTileElements), std::int64_t{1},
                                  std::min(kMaxChunks, tiling_.tiles_per_task));
    }
    tiling_.caches_values = tiling_.chunks == 1 && task_elements <= kMaxCachedElements;
    return tiling_;
  }

 private:
  [[nodiscard]] bool is_one_tile(const ir::Access& access, std::size_t row,
                                 std::size_t column) const {
    for (std::size_t i = 0; i < access.strides.size(); ++i) {
      if (i != row && i != column && access.strides[i] != 0) return false;
    }
    const std::int64_t elements = tiling_.axes[row].extent * tiling_.axes[column].extent;
    return elements <= kTileElements && 16 * elements <= row_count_ * row_length_;
  }

  // Cycles for one element, roughly, with vectors along `column` and tiles stacked along `row`.
  [[nodiscard]] double cost(std::size_t row, std::size_t column) const {
    const TiledAxis& across = tiling_.axes[column];
    const auto width = static_cast<double>(across.extent);
    const auto height = static_cast<double>(tiling_.axes[row].extent);
    const auto vectors = static_cast<double>(ir::ceil_div(across.extent, lanes_));
    double cycles = vectors * vector_cost_ / 2 / width;
    // Starting and ending a row, and then a tile.
    cycles += (16 + (across.reduced ? 12.0 * reductions_ : 0)) / width + 100 / (width * height);
    if (!across.reduced) cycles += 0.25 * reductions_ / std::min(height, 4.0);
    for (const ir::Access& access : program_.accesses) {
      const std::int64_t along = std::abs(stride_along(access, column));
      const std::int64_t down = std::abs(stride_along(access, row));
      if (access.lookup_extent > 0 && along != 1) cycles += 2;
      if (!needs_packing(access, column)) {
        // Short rows far apart defeat the prefetcher.
        if (along == 1 && access.buffer != ir::kNoBuffer && down > 16 * across.extent)
          cycles += 8 / width;
      } else if (is_one_tile(access, row, column)) {
        continue;  // Packed once for all tiles.
      } else if (down == 0 && height > 1) {
        cycles += 1 / std::min(height, 32.0);  // Packed once for all rows.
      } else {
        cycles += down == 1 && height >= 4 ? 0.5 : along < 16 ? 1 : 4;
      }
    }
    return cycles;
  }

  void choose_axes() {
    const std::size_t rank = program_.axes.size();
    tiling_.row_axis = rank;
    tiling_.column_axis = rank + 1;
    double best = std::numeric_limits<double>::infinity();
    // From the innermost axes out, so that those win a close call.
    for (std::size_t column = rank; column-- > 0;) {
      for (std::size_t row = rank; row-- > 0;) {
        const std::size_t other = rank == 1 ? rank : row;
        const bool reduces = tiling_.axes[other].reduced || tiling_.axes[column].reduced;
        if (other == column || reduces != (row_length_ > 1)) continue;
        const double cycles = cost(other, column);
        // Other axes mean other code. A small kernel keeps the usual ones unless they are far
        // worse.
        const double saved = (best - cycles) * static_cast<double>(row_count_ * row_length_);
        if (cycles >= 0.95 * best || (saved < kCyclesWorthOtherCode && 3 * cycles > best)) continue;
        best = cycles;
        tiling_.row_axis = other;
        tiling_.column_axis = column;
      }
    }
    tiling_.task_axis = !tiling_.reduces_along_vectors()          ? tiling_.column_axis
                        : !tiling_.axes[tiling_.row_axis].reduced ? tiling_.row_axis
                                                                  : rank;
    if (rank > 0) {
      const double memory = 0.25 * static_cast<double>(program_.accesses.size());
      tiling_.cycles = (best + memory) * static_cast<double>(row_count_ * row_length_);
    }
  }

  void choose_blocks() {
    TiledAxis& down = tiling_.axes[tiling_.row_axis];
    TiledAxis& across = tiling_.axes[tiling_.column_axis];
    const auto transposes = [&](const ir::Access& access) {
      return needs_packing(access, tiling_.column_axis) &&
             stride_along(access, tiling_.row_axis) != 0;
    };
    const auto packs = [&](const ir::Access& access) {
      return needs_packing(access, tiling_.column_axis);
    };

    std::int64_t elements = kTileElements;
    std::int64_t columns = kTileElements;
    if (std::ranges::any_of(program_.accesses, transposes)) {
      columns = std::max(kPackedColumns, kTileElements / down.extent);
      if (row_length_ == 1) {
        elements = std::clamp(row_count_ / kEnoughTasks, kTileElements, kTransposedElements);
        columns = std::max(columns, elements / kTransposedRows);
      }
    } else if (std::ranges::any_of(program_.accesses, packs)) {
      columns = std::max(4 * kPackedColumns, kTileElements / down.extent);
    }
    if (down.reduced && !across.reduced) {
      columns = std::min(columns, kAccumulatedColumns);
      // Narrower tasks stay in the cache between passes, if they can be wide enough at all.
      if (several_passes_ && row_length_ * kPackedColumns <= kMaxCachedElements) {
        columns = std::clamp(kTileElements / row_length_, kPackedColumns, columns);
      }
    }
    // Whole cache lines, so that each tile is aligned if the first is.
    across.block = std::min(across.extent, ir::round_up(columns, std::int64_t{64}));

    std::int64_t rows = elements / across.block;
    if (across.reduced && !down.reduced && !std::ranges::any_of(program_.accesses, packs)) {
      rows = (several_passes_ ? kMultiPassElements : kTileElements) / row_length_;
    }
    down.block = std::clamp<std::int64_t>(rows, 1, down.extent);
  }

  const ir::LoopProgram& program_;
  std::int64_t lanes_;
  Tiling tiling_;
  std::int64_t row_length_ = 1;
  std::int64_t row_count_ = 1;
  int reductions_ = 0;
  int vector_cost_ = 0;
  bool several_passes_ = false;
};

}  // namespace

Tiling choose_tiling(const ir::LoopProgram& program, int vector_bytes) {
  return TilingChooser(program, vector_bytes).choose();
}

}  // namespace lazuli::cpu
