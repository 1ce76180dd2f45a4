#include "backends/opencl/matmul_tiles.hpp"

#include <algorithm>
#include <cmath>

#include "ir/message.hpp"

namespace lazuli::ocl {
namespace {

// Those that the device has room for, with no deeper slices than there is depth.
std::vector<Tiles> allowed(std::vector<Tiles> candidates, const Extents& extents, std::size_t bytes,
                           const Traits& traits) {
  for (Tiles& tiles : candidates) {
    if (extents.depth <= tiles.width) tiles.depth = tiles.width;
  }
  std::erase_if(candidates, [&](const Tiles& tiles) {
    const std::size_t sums = bytes * tiles.block_rows * tiles.block_vectors * tiles.width;
    return (tiles.is_parallel && sums > traits.bytes_for_sums()) ||
           tiles.group() > traits.max_group || bytes * tiles.local_elements() > traits.local_bytes;
  });
  return candidates;
}

constexpr std::int64_t kResidentItems = 512;  // That a unit holds at once.

// A rough model of any GPU, in cycles. A unit holds a few groups at once. For each slice they wait
// for memory together, or else take turns at its lanes.
double gpu_cycles(const Tiles& tiles, const Extents& extents, const Traits& traits) {
  constexpr double kLatency = 500, kLanes = 64, kLaunch = 8000;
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
  const double waiting = kLatency * std::ceil(groups * tiles.group() / double{kResidentItems});
  const double adding = kLaunch + 2 * kGlobalLoad * std::max(groups, parts / 8) * sums / kLanes;
  return slices * std::max(waiting, groups * work / kLanes) + (tiles.parts > 1 ? adding : 0);
}

// Each shape of tile with its best number of parts, the fastest first. Every group is whole
// subgroups on any GPU.
std::vector<Tiles> gpu_tiles(const Extents& extents, std::size_t bytes, const Traits& traits) {
  constexpr std::int64_t kFewestSlices = 2, kMostGroupsPerUnit = 16;
  std::vector<Tiles> candidates =
      allowed({{16, 16, 8, 64 * bytes <= traits.bytes_for_sums() ? 2 : 1, 4, 16, true},
               {16, 16, 4, 1, 4, 16, true},
               {8, 8, 4, 1, 4, 16, true},
               {16, 4, 1, 1, 4, 16, true},
               {4, 16, 1, 1, 4, 16, true},
               {64, 1, 1, 1, 4, 16, true},
               {1, 64, 1, 1, 4, 8, true}},
              extents, bytes, traits);
  // The model is too rough to be believed when it would leave units idle through a long product.
  constexpr double kLongProduct = 1 << 18;  // Multiply-adds for each unit.
  const bool is_long = static_cast<double>(extents.batch * extents.rows * extents.columns) *
                           static_cast<double>(extents.depth * extents.taps) >=
                       kLongProduct * traits.compute_units;
  const auto cycles = [&](const Tiles& tiles) {
    return std::pair(is_long && extents.count(tiles) * tiles.parts < traits.compute_units,
                     gpu_cycles(tiles, extents, traits));
  };
  for (Tiles& best : candidates) {
    if (best.group() * extents.count(best) >= kResidentItems * traits.compute_units / 2) continue;
    const std::int64_t most_parts =
        std::min(extents.depth / best.depth / kFewestSlices,
                 kMostGroupsPerUnit * traits.compute_units / extents.count(best));
    for (Tiles tiles = best; tiles.parts <= most_parts; tiles.parts += (tiles.parts + 1) / 2) {
      if (cycles(tiles) < cycles(best)) best = tiles;
    }
  }
  std::ranges::stable_sort(candidates, {}, cycles);
  return candidates;
}

// First the largest that is not mostly empty, and that leaves no unit idle.
std::vector<Tiles> cpu_tiles(const Extents& extents, std::size_t bytes, const Traits& traits) {
  const int vectors = bytes == 8 ? 1 : 2, lanes = traits.vector_lanes;
  const int block_rows = lanes == 16 ? 8 : 4;  // With AVX-512 come twice the registers.
  std::vector<Tiles> candidates =
      allowed({{128 / block_rows, 128 / lanes / vectors, block_rows, vectors, lanes, 64, false},
               {64 / block_rows, 64 / lanes / vectors, block_rows, vectors, lanes, 64, false},
               {4, 2, 4, 1, lanes, 32, false},
               {1, 1, 4, 1, lanes, 16, false}},
              extents, bytes, traits);
  if (candidates.size() < 2) return candidates;
  const auto best = std::find_if(candidates.begin(), candidates.end() - 2, [&](const Tiles& tiles) {
    const std::int64_t count = extents.count(tiles);
    return count >= traits.compute_units &&
           count / extents.batch * tiles.rows() * tiles.columns() <=
               extents.rows * extents.columns * 3 / 2;
  });
  std::rotate(candidates.begin(), best, best + 1);
  return candidates;
}

std::vector<Tiles> ranked(const Extents& extents, DType dtype, const Traits& traits) {
  const std::size_t bytes = itemsize(dtype);
  std::vector<Tiles> all = (traits.is_gpu ? gpu_tiles : cpu_tiles)(extents, bytes, traits);
  // These are for devices that allow nothing else.
  if (all.empty() && traits.is_gpu)
    all = allowed({{4, 4, 2, 1, 4, 8, true}}, extents, bytes, traits);
  if (all.empty())
    all.push_back(traits.is_gpu ? Tiles{1, 1, 4, 1, 4, 4, false}
                                : Tiles{1, 1, 4, 1, traits.vector_lanes, 16, false});
  return all;
}

}  // namespace

std::string Tiles::description() const {
  return cat(rows(), 'x', columns(), 'x', depth, " tiles in local memory, ", block_rows, 'x',
             block_vectors * width, " in registers",
             parts > 1 ? cat(", summed in ", parts, " parts") : "");
}

Extents extents_of(const ir::FusedProduct& product) {
  const Shape result = product.shape, b = product.b[0].layout.shape;
  const std::int64_t rows = ir::element_count(result) / result.back();
  if (product.convolution)
    return {rows, b[1], b.back(), b[0], ir::element_count(b) / b[0] / b[1] / b.back()};
  return {result.end()[-2], result.back(), b.end()[-2], rows / result.end()[-2]};
}

Tiles choose_tiles(const Extents& extents, DType dtype, const Traits& traits) {
  return ranked(extents, dtype, traits)[0];
}

// The four best shapes. The first two come with other slices, blocks and parts too.
std::vector<Tiles> tiles_to_try(const Extents& extents, DType dtype, const Traits& traits) {
  constexpr std::size_t kShapes = 4, kVaried = 2;
  std::vector<Tiles> all = ranked(extents, dtype, traits);
  if (all.size() > kShapes) all.resize(kShapes);
  for (std::size_t i = 0, count = std::min(all.size(), kVaried); i < count; ++i) {
    const Tiles base = all[i];
    const auto vary = [&](auto change) { change(all.emplace_back(base)); };
    if (extents.depth > base.depth) vary([](Tiles& tiles) { tiles.depth *= 2; });
    if (base.depth > base.width) vary([](Tiles& tiles) { tiles.depth /= 2; });
    if (base.block_vectors > 1) vary([](Tiles& tiles) { tiles.block_vectors /= 2; });
    if (base.parts > 1) vary([](Tiles& tiles) { tiles.parts /= 2; });
    if (base.is_parallel && extents.count(base) < std::int64_t{4} * traits.compute_units &&
        extents.depth >= 4 * base.parts * base.depth)
      vary([](Tiles& tiles) { tiles.parts *= 2; });
  }
  const std::vector<Tiles> fitting = allowed(all, extents, itemsize(dtype), traits);
  return fitting.empty() ? std::vector{all[0]} : fitting;
}

}  // namespace lazuli::ocl
