// Takes a stencil through several steps while its rows are in the cache.
//
// A front moves along the fields, and each launch of each step follows it at its lag. Every part
// of the fields has a front of its own. A launch leaves out its lag at both ends of a part, where
// it would need the next part's rows, and a second round fills those wedges.
//
//   step 3   ww......wwww......ww
//   step 2   w........ww........w
//   step 1   ....................
#include <algorithm>
#include <deque>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/sweep_geometry.hpp"
#include "backends/cpu/tile_program.hpp"
#include "runtime/buffers.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

constexpr std::int64_t kFewestSteps = 3, kMostSteps = 32;
// The wedges of a part stay apart if it is three lags wide. With fewer than four, they are most of
// the work.
constexpr std::int64_t kLagsInPart = 4;
constexpr std::int64_t kPartsPerThread = 4;

struct Pace {
  std::int64_t steps = 0;
  Position stride = 0;  // Of the front.
};

class StencilSweep final : public runtime::Sweep {
 public:
  StencilSweep(const ir::Plan& body, SweepGeometry geometry, Pace pace,
               const CodeGenerator& generator, int threads)
      : geometry_(std::move(geometry)), pace_(pace), threads_(threads) {
    std::map<std::array<std::size_t, 3>, std::size_t> places;
    for (const ir::Step& step : body.steps) {
      const ir::LoopProgram& program = *ir::loop_in(step.work);
      const ir::Sizes extents = program.extents();
      const Shape shape(extents.begin(), extents.end());
      Launch& launch = launches_.emplace_back(
          TileProgram(program, shape, {std::ssize(shape) - 1, 1}, generator), step.is_copy);
      if (shape.size() > 1) {
        launch.columns = shape.back();
        launch.rows = ir::element_count(shape) / shape[0] / shape.back();
      }
      worker_bytes_ = std::max(worker_bytes_, launch.program.scratch_bytes());
      for (std::size_t i = 0; i < step.buffers.size(); ++i) {
        const ir::Slot& slot = body.slots[step.buffers[i]];
        if (slot.kind != ir::Slot::Kind::Temporary) continue;
        const std::size_t bytes = body.graph[step.buffers[i]].bytes();
        const auto [known, is_new] = places.try_emplace({slot.index, slot.arena, bytes});
        if (is_new) known->second = layout_.reserve(bytes);
        launch.temporaries.emplace_back(i, known->second);
      }
    }
    worker_bytes_ = ir::round_up(worker_bytes_, ir::kCacheLineBytes);
    workers_start_ = layout_.reserve(threads * worker_bytes_);
  }

  [[nodiscard]] std::int64_t most_steps() const override { return pace_.steps; }
  [[nodiscard]] std::size_t scratch_bytes() const override { return layout_.bytes(); }
  [[nodiscard]] std::string implementation() const override {
    return cat("swept ", pace_.steps, " steps at a time");
  }

  void run(std::span<runtime::Buffers> launches, const runtime::Block& scratch) const override {
    Lags lags;
    std::vector<Follower> followers;
    for (std::size_t i = 0; i < launches.size(); ++i) {
      runtime::Buffers& buffers = launches[i];
      const std::size_t number = i % launches_.size();
      for (const auto& [buffer, start] : launches_[number].temporaries)
        buffers[buffer] = runtime::buffer_in(scratch, start);
      if (launches_[number].is_copy && buffers[0].data == buffers[1].data) continue;
      const Position lag = lags.add(geometry_.launches[number], [&](int buffer) {
        return reinterpret_cast<std::uintptr_t>(buffers[buffer].data);
      });
      followers.push_back({number, buffers, lag});
    }
    const std::int64_t most_parts = kCircle / (kLagsInPart * std::max<Position>(lags.most(), 1));
    const std::int64_t parts =
        most_parts < threads_
            ? std::max<std::int64_t>(most_parts, 1)
            : threads_ * std::clamp<std::int64_t>(most_parts / 2 / threads_, 1, kPartsPerThread);
    const auto start_of = [&](std::int64_t part) { return kCircle * part / parts; };
    const auto room = [&](int worker) {
      return scratch.data() + workers_start_ + worker * worker_bytes_;
    };
    runtime::parallel_for_each(parts, threads_, [&](std::int64_t part, int worker) {
      const Position start = start_of(part), end = start_of(part + 1);
      for (Position front = start; front < end; front += pace_.stride) {
        for (const Follower& own : followers) {
          run_between(own, std::max(front - own.lag, start + own.lag),
                      std::min(front + pace_.stride, end) - own.lag, room(worker));
        }
      }
    });
    runtime::parallel_for_each(parts, threads_, [&](std::int64_t part, int worker) {
      const Position start = start_of(part), end = part == 0 ? kCircle : start;
      for (const Follower& own : followers) {
        run_between(own, end - own.lag, end, room(worker));
        run_between(own, start, start + own.lag, room(worker));
      }
    });
  }

 private:
  struct Launch {
    TileProgram program;
    bool is_copy = false;
    // Of one index of its first axis. With no rows, that axis is the columns.
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    // Those of a plan share memory at any offset, which would put far rows in each other's way.
    std::vector<std::pair<std::size_t, std::size_t>> temporaries = {};
  };

  // One launch of one step.
  struct Follower {
    std::size_t number = 0;
    Buffers buffers;
    Position lag = 0;
  };

  void run_between(const Follower& follower, Position start, Position end, std::byte* room) const {
    const SweptLaunch& geometry = geometry_.launches[follower.number];
    const std::int64_t first = geometry.index_at(start), count = geometry.index_at(end) - first;
    if (count <= 0) return;
    const Launch& launch = launches_[follower.number];
    if (launch.rows == 0)
      return launch.program.run(follower.buffers, {0, 1}, {first, count}, {}, room);
    launch.program.run(follower.buffers, {first * launch.rows, count * launch.rows},
                       {0, launch.columns}, {}, room);
  }

  SweepGeometry geometry_;
  Pace pace_;
  int threads_;
  std::deque<Launch> launches_;
  ScratchLayout layout_;
  std::size_t worker_bytes_ = 0;
  std::size_t workers_start_ = 0;
};

// All that lies between the front and the last launch should fill about half of the cache.
Pace pace_for(const SweepGeometry& geometry, double cache_bytes, int threads) {
  const auto room = static_cast<Position>(std::min(cache_bytes / geometry.bytes, 1.0) * kCircle);
  const Position lag = std::min(room * 3 / 4, kCircle / (kLagsInPart * threads));
  return {std::min(lag / geometry.step_lag, kMostSteps), std::max(room / 8, kCircle >> 20)};
}

// A loop kernel has better forms for short rows than a tile has.
bool has_short_rows(const ir::Step& step, const ir::Thresholds& thresholds, double bytes) {
  const ir::LoopProgram& program = *ir::loop_in(step.work);
  return program.axes.size() > 1 && program.axes.back().extent < thresholds.swept_columns &&
         footprint(program) > bytes / 16;
}

}  // namespace

std::unique_ptr<runtime::Sweep> make_sweep(const ir::Control& loop, const CodeGenerator& generator,
                                           int threads, const ir::Thresholds& thresholds) {
  if (loop.parts->op != ir::Op::Scan) return nullptr;
  const ir::Plan& body = *loop.parts->plans[0];
  if (!body.bands.empty() || body.steps.empty()) return nullptr;
  std::optional<SweepGeometry> geometry = sweep_geometry(body, loop.parts->form);
  if (!geometry || std::ranges::any_of(body.steps, [&](const ir::Step& step) {
        return has_short_rows(step, thresholds, geometry->bytes);
      }))
    return nullptr;
  const auto own_cache = static_cast<double>(core_cache_bytes());
  if (geometry->bytes < thresholds.swept_caches * own_cache * threads) return nullptr;
  Pace pace = pace_for(*geometry, own_cache, threads);
  // Rows that are too long for a core's cache may still fit its share of the last one.
  if (pace.steps < kFewestSteps && exceeds_cache(geometry->bytes))
    pace = pace_for(*geometry, last_cache_bytes() / 2 / threads, threads);
  if (pace.steps < kFewestSteps) return nullptr;
  return std::make_unique<StencilSweep>(body, std::move(*geometry), pace, generator, threads);
}

}  // namespace lazuli::cpu
