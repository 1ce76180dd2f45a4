#include "runtime/band.hpp"

#include <algorithm>
#include <numeric>

#include "runtime/parallel.hpp"

namespace lazuli::runtime {

BandRunner::BandRunner(const ir::Plan& plan, const ir::Band& band, const Kernels& kernels,
                       int threads)
    : plan_(plan), band_(band), kernels_(kernels), threads_(threads) {
  for (int i = band.first; i <= band.last; ++i)
    worker_bytes_ = std::max(worker_bytes_, kernels[i]->scratch_bytes());
  worker_bytes_ = ir::round_up(band.private_bytes + worker_bytes_, ir::kCacheLineBytes);
}

void BandRunner::run_step(int number, const Buffers& whole, std::int64_t tile,
                          std::byte* scratch) const {
  const ir::Step& step = plan_.steps[number];
  const std::vector<ir::Tile::Part>& parts = step.tile->parts;
  ir::Dims corners(parts.size(), 0);
  Buffers buffers;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    corners[i] = parts[i].corners.position(tile);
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

std::vector<Interval> BandRunner::run(std::span<const Buffers> buffers,
                                      const Block& scratch) const {
  std::vector<Clock::duration> spent(buffers.size());  // By the first worker.
  Clock::time_point start = Clock::now();
  parallel_for_each(band_.tiles, threads_, [&](std::int64_t tile, int worker) {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const Clock::time_point before = Clock::now();
      run_step(band_.first + static_cast<int>(i), buffers[i], tile,
               scratch.data() + worker * worker_bytes_);
      if (worker == 0) spent[i] += Clock::now() - before;
    }
  });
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
