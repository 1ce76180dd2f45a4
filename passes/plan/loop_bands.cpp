// Computes large values a tile at a time, inside the step that needs them.
//
//   grey = f(rgb)                          for each block of rows:
//   edges = g(grey[:-2], grey[2:])   ->      grey, on those rows and two more; then edges
#include <algorithm>
#include <cmath>

#include "passes/plan/bands.hpp"
#include "passes/plan/tile_nest.hpp"

namespace lazuli::passes {
namespace {

using ir::Step;
using ir::ValueId;

constexpr std::size_t kMostSteps = 8;
// The size of a tile decides the order of its sums, so it must not follow from the threads.
constexpr std::int64_t kFewestTiles = 4;
constexpr std::int64_t kEnoughTiles = 16;
constexpr std::int64_t kWholeVectors = 16;
// The processor needs a while to see where a new stretch of addresses leads.
constexpr double kCyclesPerRun = 200, kCyclesPerInnerRun = 20;
constexpr double kCyclesPerFiberElement = 1.5;

class LoopBander {
 public:
  LoopBander(ir::Plan& plan, const ir::Target& target)
      : plan_(plan), target_(target), readers_(count_readers(plan.graph, plan.steps)) {}

  void run() {
    for (int last = static_cast<int>(plan_.steps.size()) - 1; last > 0; --last) {
      if (plan_.steps[last].tile) continue;
      for (std::vector<int> members = with_producers(last); members.size() > 1;
           members.erase(members.begin())) {
        if (!try_band(members)) continue;
        last = members[0];
        break;
      }
    }
    std::ranges::sort(plan_.bands, {}, &ir::Band::first);
  }

 private:
  struct Cut {
    ir::Band band;
    double cycles = HUGE_VAL;  // Of all its steps, on all tiles.
    double run_cycles = 0;     // For starting all their stretches of addresses.
  };

  [[nodiscard]] std::span<const ValueId> results(int step) const {
    return std::span(plan_.steps[step].buffers).subspan(plan_.steps[step].first_written);
  }

  // The step, and those just before it whose results only they and it read.
  [[nodiscard]] std::vector<int> with_producers(int last) const {
    const ir::Graph& graph = plan_.graph;
    std::vector<int> members{last};
    int next = last - 1;
    const ir::Node& result = graph[results(last)[0]];
    if (class_of(result.op) == ir::OpClass::Scatter &&
        plan_.steps[next].kernel == plan_.steps[last].kernel) {
      // In a band it has to copy its base, which must then be small beside the updates.
      if (result.size() > graph[result.inputs[2]].size()) return members;
      --next;
    }
    std::map<ValueId, int> reads;
    const auto is_inner = [&](ValueId id) {
      const ir::OpClass kind = class_of(graph[id].op);
      return reads[id] == readers_[id] && reads[id] > 0 &&
             (is_fusible(graph[id].op) || kind == ir::OpClass::AlongAxis);
    };
    for (; next >= 0 && members.size() < kMostSteps && !plan_.steps[next].tile; --next) {
      const Step& reader = plan_.steps[members[0]];
      for (const ValueId id : std::span(reader.buffers).first(reader.first_written))
        ++reads[ir::strip_reshapes(graph, id)];
      if (!std::ranges::all_of(results(next), is_inner)) break;
      members.insert(members.begin(), next);
    }
    return members;
  }

  [[nodiscard]] double cycles_of(const ir::Work& work) const {
    const ir::LoopProgram* program = ir::loop_in(work);
    return program ? target_.cycles(*program).value_or(0)
                   : ir::operation_count(work) * kCyclesPerFiberElement;
  }

  static Cut estimate(const TileNest& nest, const std::vector<double>& cycles, ir::Band band) {
    std::optional<TileNest::Needs> needs = nest.needs(band.block);
    if (!needs) return {};
    const auto tiles = static_cast<double>(band.tiles());
    band.private_values = std::move(needs->private_bytes);
    Cut cut{std::move(band), 0,
            tiles * (needs->inner_runs * kCyclesPerInnerRun + needs->outer_runs * kCyclesPerRun)};
    for (std::size_t i = 0; i < cycles.size(); ++i)
      cut.cycles += cycles[i] * tiles * needs->points[i] / nest.points(i);
    return cut;
  }

  static std::int64_t tile_bytes(const Cut& cut) {
    std::size_t total = 0;
    for (const auto& [value, bytes] : cut.band.private_values) total += bytes;
    return static_cast<std::int64_t>(total);
  }

  static ir::Band uncut(const TileNest& nest) {
    ir::Band whole;
    for (const ir::LoopAxis& axis : nest.axes()) whole.extents.push_back(axis.extent);
    whole.block = whole.extents;
    return whole;
  }

  // Halves the tile, each time along the axis where that costs least, until it fits the cache.
  [[nodiscard]] Cut choose_cut(const TileNest& nest, const std::vector<double>& cycles,
                               bool only_one_axis) const {
    const ir::Band whole = uncut(nest);
    Cut cut = estimate(nest, cycles, whole);
    while (std::isfinite(cut.cycles) && (tile_bytes(cut) > target_.thresholds.band_tile_bytes ||
                                         cut.band.tiles() < kEnoughTiles)) {
      Cut best;
      for (std::size_t i = 0; i < whole.extents.size(); ++i) {
        const bool is_first_cut = cut.band.block[i] == whole.extents[i];
        if (nest.axes()[i].reduced || cut.band.block[i] == 1 ||
            (only_one_axis && is_first_cut && cut.band.tiles() > 1))
          continue;
        ir::Band halved = cut.band;
        std::int64_t& half = halved.block[i] = ir::ceil_div<std::int64_t>(halved.block[i], 2);
        if (half > 4 * kWholeVectors) half = ir::round_up(half, kWholeVectors);
        Cut next = estimate(nest, cycles, std::move(halved));
        if (next.cycles + next.run_cycles < best.cycles + best.run_cycles) best = std::move(next);
      }
      if (!std::isfinite(best.cycles)) break;
      cut = std::move(best);
    }
    return cut;
  }

  bool try_band(const std::vector<int>& members) {
    const ir::Thresholds& sizes = target_.thresholds;
    std::vector<const Step*> steps;
    std::size_t inner_bytes = 0;
    double saved = 0;
    for (const int step : members) {
      steps.push_back(&plan_.steps[step]);
      if (step == members.back()) break;
      for (const ValueId id : results(step)) {
        inner_bytes += plan_.graph[id].bytes();
        saved += sizes.cycles_to_store(static_cast<double>(plan_.graph[id].bytes()));
      }
    }
    if (inner_bytes < sizes.band_value_bytes) return false;
    const std::optional<TileNest> nest = TileNest::of(plan_.graph, steps);
    if (!nest) return false;
    std::vector<double> cycles;
    for (const Step* step : steps) cycles.push_back(cycles_of(step->work));
    const ir::AxisProblem* fibers = ir::fibers_in(steps.back()->work);
    const bool scatters = fibers != nullptr && takes_indices(fibers->op);
    Cut cut = choose_cut(*nest, cycles, scatters);
    if (!std::isfinite(cut.cycles) || cut.band.tiles() < kFewestTiles ||
        tile_bytes(cut) > 4 * sizes.band_tile_bytes)
      return false;

    // Tiles repeat some work, and their rows may be too short to run fast.
    std::vector<ir::Tile> tiles = nest->tiles(cut.band.block);
    const auto count = static_cast<double>(cut.band.tiles());
    double extra = cut.run_cycles - estimate(*nest, cycles, uncut(*nest)).run_cycles;
    for (std::size_t i = 0; i < tiles.size(); ++i)
      extra += count * cycles_of(tiles[i].work) - cycles[i];
    if (extra >= saved) return false;

    for (std::size_t i = 0; i < tiles.size(); ++i)
      plan_.steps[members[i]].tile = std::make_shared<ir::Tile>(std::move(tiles[i]));
    // A scatter's copy of its base lies between it and its producers.
    if (Step& base = plan_.steps[members.back() - 1]; !base.tile) {
      ir::Tile whole{base.work, {}, true};
      for (int i = 0; i < std::ssize(base.buffers); ++i) whole.parts.push_back({i, {}});
      base.tile = std::make_shared<ir::Tile>(std::move(whole));
    }
    cut.band.first = members.front();
    cut.band.last = members.back();
    plan_.bands.push_back(std::move(cut.band));
    return true;
  }

  ir::Plan& plan_;
  const ir::Target& target_;
  std::vector<int> readers_;
};

}  // namespace

void form_loop_bands(ir::Plan& plan, const ir::Target& target) {
  const bool estimates_loops = target.cycles(ir::LoopProgram{}).has_value();
  if (estimates_loops) LoopBander(plan, target).run();
}

}  // namespace lazuli::passes
