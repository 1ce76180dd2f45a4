// A band starts at a matmul, and a tile is some rows of one of its matrices. A later step joins if
// each of its tiles reads only the same tile of what the band has written.
//
//   scores = q @ k                     for each head, and each block of queries:
//   weights = softmax(scores)    ->      the three steps, on that block
//   out = weights @ v
#include <algorithm>
#include <map>
#include <set>

#include "passes/plan/bands.hpp"

namespace lazuli::passes {
namespace {

using ir::Layout;
using ir::Step;
using ir::Tile;
using ir::ValueId;

// How many steps after a matmul may join its band.
constexpr std::size_t kLookAhead = 12;
// The size of a tile decides the order of its sums, so it must not follow from the threads.
constexpr std::int64_t kFewestTiles = 6;
constexpr std::int64_t kEnoughTiles = 24;

// How far past its offset a layout reaches. Nothing if it goes backwards.
std::optional<std::int64_t> span_of(const Shape& shape, const ir::Dims& strides) {
  std::int64_t span = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1 && strides[i] < 0) return std::nullopt;
    span += (shape[i] - 1) * strides[i];
  }
  return span;
}

class BandFinder {
 public:
  BandFinder(const ir::Graph& graph, const ir::Target& target, std::int64_t tiles)
      : graph_(graph), target_(target), tiles_(tiles) {}

  [[nodiscard]] bool depends_on_band(const Step& step) const {
    return std::ranges::any_of(step.buffers,
                               [&](ValueId id) { return written_.contains(base(id)); });
  }

  // The step's work on one tile, if it can join.
  std::optional<Tile> add(const Step& step) {
    const ir::Op op = graph_[step.buffers.back()].op;
    if (op != ir::Op::Matmul && !is_fusible(op)) return std::nullopt;
    is_local_ = true;
    writing_ = std::span(step.buffers).subspan(step.first_written);
    auto tile = ir::match<std::optional<Tile>>(
        step.work, [&](const ir::LoopProgram& program) { return cut(step, program); },
        [&](const ir::Contraction& product) { return cut(step, product); },
        [](const ir::FusedProduct&) { return std::nullopt; },
        [](const ir::Attention&) { return std::nullopt; },
        [](const ir::AxisProblem&) { return std::nullopt; },
        [](const ir::Segments&) { return std::nullopt; },
        [](const ir::LibraryCall&) { return std::nullopt; },
        [](const ir::Exchange&) { return std::nullopt; },
        [](const ir::Control&) { return std::nullopt; });
    if (!tile || !is_local_ || !target_.choose_for_tile(tile->work)) return std::nullopt;
    written_.insert(writing_.begin(), writing_.end());
    return tile;
  }

 private:
  [[nodiscard]] ValueId base(ValueId id) const { return ir::strip_reshapes(graph_, id); }

  // Tile t of what the band writes is the t-th equal part of its buffer.
  void check_locality(ValueId id, const Layout& corners, const Layout& within) {
    if (!written_.contains(base(id)) && std::ranges::count(writing_, id) == 0) return;
    const std::int64_t part = graph_[id].size() / tiles_;
    const std::optional<std::int64_t> span = span_of(within.shape, within.strides);
    is_local_ =
        is_local_ && part * tiles_ == graph_[id].size() && span && within.offset + *span <= part;
    const ir::Dims steps = ir::row_major_strides(corners.shape);
    for (std::size_t i = 0; i < steps.size(); ++i)
      is_local_ = is_local_ && (corners.shape[i] == 1 || corners.strides[i] == steps[i] * part);
  }

  std::optional<Tile> cut(const Step& step, ir::Contraction problem) {
    const std::size_t batch = problem.shape.size() - 2;
    Shape grid = ir::part(problem.shape, 0, batch);
    const std::int64_t blocks = tiles_ / ir::element_count(grid);
    const std::int64_t matrix = problem.depth() * problem.columns();
    const auto matrix_bytes = matrix * static_cast<std::int64_t>(itemsize(problem.dtype));
    if (blocks * ir::element_count(grid) != tiles_ || problem.rows() % blocks != 0 ||
        (ir::element_count(problem.b.shape) < tiles_ * matrix &&
         matrix_bytes > target_.thresholds.band_shared_bytes)) {
      return std::nullopt;
    }
    grid.push_back(blocks);
    const std::int64_t rows = problem.rows() / blocks;
    Tile tile;
    const auto narrow = [&](Layout& layout, bool has_rows) {
      Layout corners{0, grid, ir::part(layout.moving_strides(), 0, batch + 1)};
      corners.strides.back() *= has_rows ? rows : 0;
      layout = {layout.offset, ir::part(layout.shape, batch, batch + 2),
                ir::part(layout.strides, batch, batch + 2)};
      if (has_rows) layout.shape[0] = ir::least(layout.shape[0], rows);
      const int buffer = static_cast<int>(tile.parts.size());
      check_locality(step.buffers[buffer], corners, layout);
      tile.parts.push_back({buffer, std::move(corners)});
    };
    Layout result = Layout::row_major(problem.shape);
    narrow(problem.a, true);
    narrow(problem.b, false);
    for (Layout& operand : problem.operands) narrow(operand, true);
    narrow(result, true);
    problem.shape = result.shape;
    problem.shares_buffer = false;  // Each has a corner of its own.
    tile.work = std::move(problem);
    return tile;
  }

  // Takes from each axis the part that counts tiles of the first result.
  std::optional<Tile> cut(const Step& step, ir::LoopProgram program) {
    const ir::Access result = program.accesses[program.stores[0].access];
    const std::int64_t part = graph_[step.buffers[result.buffer]].size() / tiles_;
    if (program.has_lookup() || program.has_fold() || part == 0) return std::nullopt;
    ir::Dims order = ir::counting(0, std::ssize(program.axes));
    std::ranges::stable_sort(order, std::greater(),
                             [&](std::int64_t i) { return result.strides[i]; });
    std::vector<Layout> corners(program.accesses.size());
    for (const std::int64_t i : order) {
      ir::LoopAxis& axis = program.axes[i];
      if (result.strides[i] * axis.extent <= part) continue;
      const std::int64_t inner = std::max<std::int64_t>(part / result.strides[i], 1);
      if (axis.reduced || axis.extent % inner != 0) return std::nullopt;
      for (std::size_t k = 0; k < corners.size(); ++k) {
        corners[k].shape.push_back(axis.extent / inner);
        corners[k].strides.push_back(program.accesses[k].strides[i] * inner);
      }
      axis.extent = inner;
    }
    if (ir::element_count(corners[0].shape) != tiles_) return std::nullopt;
    for (std::size_t k = 0; k < corners.size(); ++k) {
      const ir::Access& access = program.accesses[k];
      if (access.buffer == ir::kNoBuffer) continue;
      check_locality(step.buffers[access.buffer], corners[k],
                     {access.offset, program.extents(), access.strides});
    }
    return as_tile(std::move(program), corners);
  }

  const ir::Graph& graph_;
  const ir::Target& target_;
  std::int64_t tiles_;
  std::set<ValueId> written_;
  std::span<const ValueId> writing_;
  bool is_local_ = true;
};

// How many tiles a band that starts with this product should have; 0 if none should.
std::int64_t count_tiles(const ir::Contraction& product, const ir::Target& target) {
  const ir::Thresholds& sizes = target.thresholds;
  if (product.convolution || ir::byte_count(product.shape, product.dtype) < sizes.band_result_bytes)
    return 0;
  const std::int64_t rows = product.rows();
  const std::int64_t matrices = ir::element_count(product.shape) / rows / product.columns();
  const std::int64_t row_bytes =
      product.columns() * static_cast<std::int64_t>(itemsize(product.dtype));
  std::int64_t blocks = 1;
  const auto is_done = [&] {
    return rows / blocks * row_bytes <= sizes.band_tile_bytes && matrices * blocks >= kEnoughTiles;
  };
  const auto is_large = [&](std::int64_t count) {
    return rows / count * product.columns() >= sizes.band_tile_elements;
  };
  for (std::int64_t more = 2; more <= rows / sizes.band_tile_rows && is_large(more) && !is_done();
       ++more) {
    if (rows % more == 0) blocks = more;
  }
  const bool pays = matrices * blocks >= kFewestTiles && is_large(blocks);
  return pays ? matrices * blocks : 0;
}

std::int64_t count_tiles(const Step& step, const ir::Target& target) {
  return ir::match<std::int64_t>(
      step.work, [](const ir::LoopProgram&) { return 0; },
      [&](const ir::Contraction& product) { return count_tiles(product, target); },
      [](const ir::FusedProduct&) { return 0; }, [](const ir::Attention&) { return 0; },
      [](const ir::AxisProblem&) { return 0; }, [](const ir::Segments&) { return 0; },
      [](const ir::LibraryCall&) { return 0; }, [](const ir::Exchange&) { return 0; },
      [](const ir::Control&) { return 0; });
}

class Bander {
 public:
  Bander(ir::Plan& plan, std::vector<Step> steps, const ir::Target& target)
      : plan_(plan),
        steps_(std::move(steps)),
        target_(target),
        readers_(count_readers(plan.graph, steps_)) {}

  void run() {
    for (std::size_t first = 0; first < steps_.size(); ++first) {
      if (const std::int64_t tiles = count_tiles(steps_[first], target_))
        first = try_band(first, tiles);
    }
    plan_.set_steps(std::move(steps_));
  }

 private:
  template <class Visit>
  void count_reads(const Step& step, Visit visit) const {
    for (std::size_t i = 0; i < step.first_written; ++i)
      visit(ir::strip_reshapes(plan_.graph, step.buffers[i]));
  }

  // Returns the last step that it has dealt with.
  std::size_t try_band(std::size_t first, std::int64_t tiles) {
    BandFinder finder(plan_.graph, target_, tiles);
    std::map<std::size_t, Tile> members;
    for (std::size_t i = first; i < std::min(steps_.size(), first + kLookAhead); ++i) {
      if (i > first && !finder.depends_on_band(steps_[i])) continue;
      std::optional<Tile> tile = finder.add(steps_[i]);
      if (!tile) break;
      members.emplace(i, std::move(*tile));
    }
    std::map<ValueId, int> inner_reads;
    for (const auto& [i, tile] : members)
      count_reads(steps_[i], [&](ValueId id) { ++inner_reads[id]; });
    ir::Band band{.extents = {tiles}, .block = {1}};
    for (const auto& [i, tile] : members) {
      for (const ValueId id : std::span(steps_[i].buffers).subspan(steps_[i].first_written)) {
        if (inner_reads[id] == readers_[id])
          band.private_values[id] = plan_.graph[id].bytes() / tiles;
      }
    }
    if (!band.private_values.contains(steps_[first].buffers.back())) return first;

    const std::size_t end = members.rbegin()->first + 1;
    for (auto& [i, tile] : members) steps_[i].tile = std::make_shared<Tile>(std::move(tile));
    std::stable_partition(steps_.begin() + first, steps_.begin() + end,
                          [](const Step& step) { return !step.tile; });
    band.first = static_cast<int>(end - members.size());
    band.last = static_cast<int>(end - 1);
    plan_.bands.push_back(std::move(band));
    return end - 1;
  }

  ir::Plan& plan_;
  std::vector<Step> steps_;
  const ir::Target& target_;
  std::vector<int> readers_;  // For each value: the steps that read it, and the caller.
};

}  // namespace

void form_product_bands(ir::Plan& plan, std::vector<Step> steps, const ir::Target& target) {
  Bander(plan, std::move(steps), target).run();
}

}  // namespace lazuli::passes
