#include "backends/opencl/matmul_tiles.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "backends/opencl/vectors.hpp"

namespace lazuli::ocl {
namespace {

struct Extents {
  explicit Extents(const ir::LoopProgram& program)
      : rows(program.axes.end()[-3].extent),
        columns(program.axes.end()[-2].extent),
        depth(program.axes.back().extent) {
    for (const ir::LoopAxis& axis : std::span(program.axes).first(program.axes.size() - 3))
      (axis.reduced ? taps : batch) *= axis.extent;
  }

  [[nodiscard]] std::int64_t count(const Tiles& tiles) const {
    return batch * ir::ceil_div<std::int64_t>(rows, tiles.rows()) *
           ir::ceil_div<std::int64_t>(columns, tiles.columns());
  }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t batch = 1;
  std::int64_t taps = 1;
};

// Those that the device has room for, with no deeper slices than there is depth.
std::vector<Tiles> allowed(std::vector<Tiles> candidates, const Extents& extents, std::size_t bytes,
                           const Traits& traits) {
  for (Tiles& tiles : candidates) {
    if (extents.depth <= tiles.width) tiles.depth = tiles.width;
  }
  std::erase_if(candidates, [&](const Tiles& tiles) {
    return tiles.group() > traits.max_group || bytes * tiles.local_elements() > traits.local_bytes;
  });
  return candidates;
}

// A rough model of any GPU, in cycles. A unit holds a few groups at once. For each slice they wait
// for memory together, or else take turns at its lanes.
double gpu_cycles(const Tiles& tiles, const Extents& extents, const Traits& traits) {
  constexpr double kLatency = 500, kResidentItems = 512, kLanes = 64, kLaunch = 8000;
  constexpr double kGlobalLoad = 16, kLocalLoad = 1;  // Of an element, as multiply-adds.
  const auto parts = static_cast<double>(tiles.parts);
  const double groups =
      std::ceil(static_cast<double>(extents.count(tiles)) * parts / traits.compute_units);
  const double slices = static_cast<double>(extents.taps) *
                        std::ceil(static_cast<double>(extents.depth) / parts / tiles.depth);
  const double sums = tiles.rows() * tiles.columns();
  const double work = tiles.depth * (sums + kGlobalLoad * (tiles.rows() + tiles.columns()) +
                                     kLocalLoad * tiles.blocks() *
                                         (tiles.block_rows + tiles.block_vectors * tiles.width));
  const double waiting = kLatency * std::ceil(groups * tiles.group() / kResidentItems);
  const double adding = kLaunch + 2 * kGlobalLoad * std::max(groups, parts / 8) * sums / kLanes;
  return slices * std::max(waiting, groups * work / kLanes) + (tiles.parts > 1 ? adding : 0);
}

// Every group has at least 64 work-items, which is whole subgroups on any GPU.
std::optional<Tiles> gpu_tiles(const Extents& extents, std::size_t bytes, const Traits& traits) {
  constexpr std::int64_t kFewestSlices = 4, kMostGroupsPerUnit = 16;
  const std::vector<Tiles> candidates{{16, 16, 8, bytes == 8 ? 1 : 2, 4, 16, true},
                                      {16, 16, 4, 1, 4, 16, true},
                                      {8, 8, 4, 1, 4, 16, true},
                                      {16, 4, 1, 1, 4, 16, true},
                                      {4, 16, 1, 1, 4, 16, true},
                                      {64, 1, 1, 1, 4, 16, true},
                                      {1, 64, 1, 1, 4, 8, true}};
  std::optional<Tiles> best;
  double least = HUGE_VAL;
  for (Tiles tiles : allowed(candidates, extents, bytes, traits)) {
    const std::int64_t most_parts =
        std::min(extents.depth / tiles.depth / kFewestSlices,
                 kMostGroupsPerUnit * traits.compute_units / extents.count(tiles));
    for (; tiles.parts == 1 || tiles.parts <= most_parts; tiles.parts += (tiles.parts + 1) / 2) {
      const double cycles = gpu_cycles(tiles, extents, traits);
      if (cycles >= least) continue;
      least = cycles;
      best = tiles;
    }
  }
  return best;
}

// The largest that is not mostly empty, and that leaves no unit idle.
std::optional<Tiles> cpu_tiles(const Extents& extents, std::size_t bytes, const Traits& traits) {
  const int vectors = bytes == 8 ? 1 : 2, lanes = traits.vector_lanes;
  const int block_rows = lanes == 16 ? 8 : 4;  // With AVX-512 come twice the registers.
  const std::vector<Tiles> candidates =
      allowed({{128 / block_rows, 128 / lanes / vectors, block_rows, vectors, lanes, 64, false},
               {64 / block_rows, 64 / lanes / vectors, block_rows, vectors, lanes, 64, false},
               {4, 2, 4, 1, lanes, 32, false},
               {1, 1, 4, 1, lanes, 16, false}},
              extents, bytes, traits);
  for (const Tiles& tiles : candidates) {
    const std::int64_t count = extents.count(tiles);
    const bool is_full = count / extents.batch * tiles.rows() * tiles.columns() <=
                         extents.rows * extents.columns * 3 / 2;
    if (is_full && count >= traits.compute_units) return tiles;
  }
  if (candidates.empty()) return std::nullopt;
  return candidates[std::max<std::ptrdiff_t>(0, std::ssize(candidates) - 2)];
}

}  // namespace

Tiles choose_tiles(const ir::LoopProgram& program, DType dtype, const Traits& traits) {
  const Extents extents(program);
  const std::size_t bytes = itemsize(register_type(dtype));
  if (const std::optional<Tiles> tiles =
          (traits.is_gpu ? gpu_tiles : cpu_tiles)(extents, bytes, traits))
    return *tiles;
  // These are for devices that allow nothing else.
  if (!traits.is_gpu) return {1, 1, 4, 1, traits.vector_lanes, 16, false};
  const std::vector<Tiles> small = allowed({{4, 4, 2, 1, 4, 8, true}}, extents, bytes, traits);
  return small.empty() ? Tiles{1, 1, 4, 1, 4, 4, false} : small[0];
}

}  // namespace lazuli::ocl
