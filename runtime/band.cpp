#include "runtime/band.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/parallel.hpp"

namespace lazuli::runtime {

BandRunner::BandRunner(const ir::Plan& plan, const ir::Band& band, const Kernels& kernels,
                       int threads)
    : plan_(plan), band_(band), kernels_(kernels), threads_(threads) {
  for (std::size_t i = 0; i < band.extents.size(); ++i)
    items_.push_back(band.extents[i] / band.block[i]);
  for (int i = band.first; i <= band.last; ++i)
    worker_bytes_ = std::max(worker_bytes_, kernels[i]->scratch_bytes());
  worker_bytes_ = ir::round_up(band.private_bytes + worker_bytes_, ir::kCacheLineBytes);
}

void BandRunner::run_step(int number, const Buffers& whole, std::int64_t point,
                          std::byte* scratch) const {
  const ir::Step& step = plan_.steps[number];
  const std::vector<ir::Tile::Part>& parts = step.tile->parts;
  ir::Dims corners(parts.size(), 0);
  Buffers buffers;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    corners[i] = parts[i].corners.position(point);
    if (parts[i].buffer == ir::kNoBuffer) {
      buffers.push_back({reinterpret_cast<std::byte*>(&corners[i])});
      continue;
    }
    const ir::ValueId id = step.buffers[parts[i].buffer];
    const ir::Slot& slot = plan_.slots[id];
    buffers.push_back(
        {slot.kind == ir::Slot::Kind::Private
             ? scratch + slot.index
             : whole[parts[i].buffer].data + corners[i] * itemsize(plan_.graph[id].dtype)});
  }
  kernels_[number]->run(buffers, Block::borrow(scratch + band_.private_bytes));
}

// The first points of the tiles of one item of work. Where the last tile along an axis overlaps the
// one before it, they belong to one item, so that no two threads write the same element.
ir::Dims BandRunner::tiles_of(std::int64_t item) const {
  ir::Dims points{0};
  std::int64_t stride = 1;
  for (std::size_t i = items_.size(); i-- > 0; stride *= band_.extents[i]) {
    const std::int64_t index = item % items_[i], block = band_.block[i];
    item /= items_[i];
    const std::size_t count = points.size();
    for (std::size_t k = 0; k < count; ++k) {
      const std::int64_t outer = points[k];
      points[k] = outer + index * block * stride;
      if (index + 1 == items_[i] && band_.extents[i] % block != 0)
        points.push_back(outer + (band_.extents[i] - block) * stride);
    }
  }
  return points;
}

std::vector<Interval> BandRunner::run(std::span<const Buffers> buffers,
                                      const Block& scratch) const {
  std::vector<Clock::duration> spent(buffers.size());  // By the first worker.
  Clock::time_point start = Clock::now();
  const auto run_steps = [&](std::int64_t point, int worker, bool once, const auto& wait_for_turn) {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const int number = band_.first + static_cast<int>(i);
      const ir::Tile& tile = *plan_.steps[number].tile;
      if (tile.runs_once != once) continue;
      if (tile.runs_in_order && !wait_for_turn()) return;
      const Clock::time_point before = Clock::now();
      run_step(number, buffers[i], point, scratch.data() + worker * worker_bytes_);
      if (worker == 0) spent[i] += Clock::now() - before;
    }
  };
  const auto at_once = [] { return true; };
  run_steps(0, 0, true, at_once);
  if (plan_.steps[band_.last].tile->runs_in_order) {
    parallel_in_order(ir::element_count(items_), threads_,
                      [&](std::int64_t item, int worker, const std::function<bool()>& wait) {
                        for (const std::int64_t point : tiles_of(item))
                          run_steps(point, worker, false, wait);
                      });
  } else {
    parallel_for_each(ir::element_count(items_), threads_, [&](std::int64_t item, int worker) {
      for (const std::int64_t point : tiles_of(item)) run_steps(point, worker, false, at_once);
    });
  }
  const double scale = std::chrono::duration<double>(Clock::now() - start) /
                       std::reduce(spent.begin(), spent.end(), Clock::duration(1));
  std::vector<Interval> intervals;
  for (const Clock::duration share : spent) {
    intervals.push_back({start, std::chrono::duration_cast<Clock::duration>(share * scale)});
    start += intervals.back().duration;
  }
  return intervals;
}

}  // namespace lazuli::runtime
