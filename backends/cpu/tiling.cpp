#include "backends/cpu/tiling.hpp"

#include <algorithm>
#include <optional>

#include "backends/cpu/loop_cost.hpp"
#include "backends/cpu/loop_forms.hpp"

namespace lazuli::cpu {
namespace {

// Elements in a tile that is read once, and in a task that is read several times and should stay in
// the first-level cache.
constexpr std::int64_t kTileElements = 8192;
constexpr std::int64_t kMultiPassElements = 4096;
// A task up to this size can keep a value for each element in the second-level cache.
constexpr std::int64_t kMaxCachedElements = std::int64_t{1} << 16;
// Up to this size, keeping a costly value in the third level still beats computing it again.
constexpr std::int64_t kMaxKeptElements = std::int64_t{1} << 19;
// A transposed tile is large, so that both its rows and its columns are runs of several cache
// lines.
constexpr std::int64_t kTransposedElements = 65536;
constexpr std::int64_t kTransposedRows = 64;
// Columns in a tile that has packed operands, and in one that has an accumulator for each.
constexpr std::int64_t kPackedColumns = 128;
constexpr std::int64_t kAccumulatedColumns = 1024;
// A copy of this size leaves room in the first-level cache.
constexpr std::int64_t kPackedElements = 4096;
constexpr std::int64_t kFewTiles = 24;
constexpr std::int64_t kColumnUnit = 64;
constexpr std::int64_t kEnoughTasks = 8;
constexpr std::int64_t kMaxChunks = 64;
constexpr std::int64_t kShortestChunk = 64;  // Of a row. Each has a total that must be joined.
constexpr double kCyclesWorthOtherCode = 3000;
constexpr std::int64_t kElementsWorthOtherCode = 1 << 14;

// Other axes or another form mean other code. A small kernel keeps the usual ones unless they are
// far worse, and so does any kernel in a close call.
bool is_worth_changing(double usual, double other) {
  return other < 0.98 * usual && (usual - other >= kCyclesWorthOtherCode || 3 * other <= usual);
}

class Tiler {
 public:
  Tiler(const ir::LoopProgram& program, int vector_bytes)
      : program_(program), cost_(program, vector_bytes), floats_(vector_bytes / 4) {
    for (const ir::LoopAxis& axis : program.axes) {
      (axis.reduced ? row_length_ : row_count_) *= axis.extent;
    }
  }

  // From the innermost axes out.
  [[nodiscard]] std::vector<Tiling> all() const {
    const std::size_t rank = program_.axes.size();
    std::vector<Tiling> tilings;
    const auto add = [&](std::size_t row, std::size_t column) {
      const std::vector<Reading> readings = plan_readings(program_, column, true);
      if (std::ranges::count(readings, Reading::Way::Interleaved, &Reading::way) > 0)
        tilings.push_back(tiled(row, column, true));
      tilings.push_back(tiled(row, column, false));
    };
    if (rank < 2) add(rank, rank == 0 ? 1 : 0);
    for (std::size_t column = rank; column-- > 0;) {
      for (std::size_t row = rank; row-- > 0;) {
        const bool reduces = program_.axes[row].reduced || program_.axes[column].reduced;
        if (row != column && reduces == (row_length_ > 1)) add(row, column);
      }
    }
    return tilings;
  }

 private:
  [[nodiscard]] Tiling tiled(std::size_t row, std::size_t column, bool interleaves) const {
    Tiling tiling{
        .axes = {}, .row_axis = row, .column_axis = column, .may_interleave = interleaves};
    for (const ir::LoopAxis& axis : program_.axes) tiling.axes.push_back({axis});
    tiling.axes.resize(program_.axes.size() + 2);
    tiling.task_axis = !tiling.reduces_along_vectors() ? column
                       : !tiling.axes[row].reduced     ? row
                                                       : program_.axes.size();
    choose_blocks(tiling);
    for (TiledAxis& axis : tiling.axes) {
      axis.tiles = ir::ceil_div(axis.extent, axis.block);
      (axis.reduced ? tiling.tiles_per_task : tiling.tasks) *= axis.tiles;
    }
    const std::int64_t task_elements = tiling.tiles_per_task * tiling.rows() * tiling.columns();
    if (tiling.tasks < kEnoughTasks) {
      tiling.chunks =
          std::clamp(std::min(task_elements / (4 * kTileElements), row_length_ / kShortestChunk),
                     std::int64_t{1}, std::min(kMaxChunks, tiling.tiles_per_task));
    }
    tiling.caches_values =
        tiling.chunks == 1 &&
        task_elements <= (tiling.reduces_along_vectors() ? kMaxKeptElements : kMaxCachedElements);
    // What the main loop leaves of a short row runs masked, which is slow on data from memory.
    const std::int64_t together = kMostVectors * cost_.lanes(), columns = tiling.columns();
    if (row_count_ * row_length_ >= kElementsWorthOtherCode && columns < 3 * together) {
      if (columns % together >= together / 2) tiling.most_vectors = kMostVectors / 2;
      if (columns / cost_.lanes() == 1) tiling.most_vectors = 1;
    }
    tiling.cycles = cost_.cycles(tiling);
    return tiling;
  }

  void choose_blocks(Tiling& tiling) const {
    TiledAxis& down = tiling.axes[tiling.row_axis];
    TiledAxis& across = tiling.axes[tiling.column_axis];
    bool packs = false, transposes = false;
    // The most steps of a fold for which a column, and a whole tile, has elements to keep.
    std::int64_t column_steps = 1, tile_steps = 1;
    const std::vector<Reading> readings =
        plan_readings(program_, tiling.column_axis, tiling.may_interleave);
    for (std::size_t i = 0; i < readings.size(); ++i) {
      const ir::Access& access = program_.accesses[i];
      const bool has_rows = stride_along(access, tiling.row_axis) != 0;
      if (stride_along(access, tiling.column_axis) != 0)
        column_steps = ir::greatest(column_steps, access.fold_extent);
      if (readings[i].way != Reading::Way::Packed) continue;
      packs = true;
      transposes = transposes || has_rows;
      if (has_rows) tile_steps = ir::greatest(tile_steps, access.fold_extent);
    }
    const bool several_passes = cost_.passes() > 1;
    // So many of the program's elements take as much room as this many floats.
    const auto fitting = [&](std::int64_t floats) { return floats * cost_.lanes() / floats_; };

    std::int64_t elements = kTileElements;
    std::int64_t columns = kTileElements;
    if (transposes && down.extent <= kTransposedRows) {
      columns = fitting(kPackedElements) / down.extent;
    } else if (transposes) {
      columns = kPackedColumns;
      if (row_length_ == 1) {
        elements =
            std::clamp(row_count_ / kEnoughTasks, kTileElements, fitting(kTransposedElements));
        columns = std::max(columns, elements / kTransposedRows);
      }
    } else if (packs) {
      columns = ir::greatest(4 * kPackedColumns, kTileElements / down.extent);
    }
    if (down.reduced && !across.reduced) {
      columns = std::min(columns, kAccumulatedColumns);
      // Narrower tasks stay in the cache between passes, if they can be wide enough at all.
      if (several_passes && row_length_ * kPackedColumns <= kMaxCachedElements)
        columns = std::min(std::max(kTileElements / row_length_, kPackedColumns), columns);
    }
    // What every row of a tile folds over should stay in the first-level cache.
    if (column_steps > 1) columns = std::min(columns, fitting(kPackedElements) / column_steps);
    // Whole cache lines, so that each tile is aligned if the first is.
    across.block =
        ir::least(across.extent, std::max(columns / kColumnUnit, std::int64_t{1}) * kColumnUnit);

    std::int64_t rows = elements / across.block / tile_steps;
    if (across.reduced && !down.reduced && !packs) {
      rows = (several_passes ? fitting(kMultiPassElements) : kTileElements) / row_length_;
    }
    down.block = std::clamp<std::int64_t>(rows, 1, down.extent);
    // Threads get equal shares of a few tiles only if the last is not short.
    if (packs || column_steps > 1) return;
    const bool cuts_columns = across.block < across.extent;
    TiledAxis& cut = cuts_columns ? across : down;
    const std::int64_t tiles = ir::ceil_div(cut.extent, cut.block);
    if (tiles > 2 && tiles <= kFewTiles) {
      cut.block = ir::round_up(ir::ceil_div(cut.extent, ir::round_up(tiles, std::int64_t{2})),
                               cuts_columns ? kColumnUnit : 1);
    }
  }

  const ir::LoopProgram& program_;
  LoopCost cost_;
  std::int64_t floats_;  // In a vector.
  std::int64_t row_length_ = 1;
  std::int64_t row_count_ = 1;
};

std::vector<ir::LoopProgram> forms_of(const ir::LoopProgram& program) {
  std::vector<ir::LoopProgram> forms{with_extremes_located(program).value_or(program)};
  for (const auto other_form : {with_rows_folded, with_short_axes_unrolled}) {
    if (std::optional<ir::LoopProgram> form = other_form(program))
      forms.push_back(std::move(*form));
  }
  return forms;
}

}  // namespace

std::vector<LoopDesign> loop_designs(const ir::LoopProgram& program, int vector_bytes) {
  std::vector<LoopDesign> designs;
  for (const ir::LoopProgram& form : forms_of(program)) {
    for (Tiling& tiling : Tiler(form, vector_bytes).all())
      designs.push_back({form, std::move(tiling)});
  }
  return designs;
}

LoopDesign design_loop(const ir::LoopProgram& program, int vector_bytes) {
  std::vector<ir::LoopProgram> forms = forms_of(program);
  Tiling best;
  ir::LoopProgram* best_form = nullptr;
  for (ir::LoopProgram& form : forms) {
    for (Tiling& tiling : Tiler(form, vector_bytes).all()) {
      if (best_form != nullptr && !is_worth_changing(best.cycles, tiling.cycles)) continue;
      best = std::move(tiling);
      best_form = &form;
    }
  }
  return {std::move(*best_form), std::move(best)};
}

}  // namespace lazuli::cpu
