#include "runtime/body_runner.hpp"

#include <boost/container/small_vector.hpp>
#include <numeric>

#include "ir/print.hpp"
#include "runtime/buffers.hpp"

namespace lazuli::runtime {
namespace {

using Kind = ir::Slot::Kind;

Kernels compile_all(const ir::Plan& plan, const Backend& backend) {
  std::vector<std::size_t> steps(plan.steps.size());
  std::iota(steps.begin(), steps.end(), 0);
  return backend.compile(plan, steps);
}

}  // namespace

BodyRunner::BodyRunner(const ir::Plan& plan, std::size_t parameters, const Backend& backend)
    : executable_(plan, compile_all(plan, backend), nullptr, backend.threads),
      threads_(backend.threads),
      parameters_(parameters),
      scratch_bytes_(ir::round_up(executable_.scratch_bytes(), ir::kCacheLineBytes)),
      spent_(plan.steps.size()) {
  for (const std::size_t bytes : plan.arenas)
    arena_starts_.push_back(std::exchange(scratch_bytes_, scratch_bytes_ + bytes));
  for (const ir::Step& step : plan.steps) {
    std::vector<std::size_t>& places = step_places_.emplace_back();
    for (const ir::ValueId id : step.buffers) places.push_back(place_of(id));
  }
  for (const ir::ValueId id : plan.graph.outputs) outputs_.push_back(place_of(id));
}

std::size_t BodyRunner::place_of(ir::ValueId id) {
  const ir::Slot& slot = plan().slots[id];
  if (slot.kind == Kind::Input || slot.kind == Kind::Scalar) return slot.index;
  if (slot.kind == Kind::Result) return result_place(slot.index);
  const std::size_t number = std::ranges::find(own_places_, slot) - own_places_.begin();
  if (number == own_places_.size()) own_places_.push_back(slot);
  return result_place(plan().results.size()) + number;
}

Places BodyRunner::places(std::span<const Buffer> operands, const Block& scratch) const {
  Places all(operands.begin(), operands.begin() + parameters_);
  for (std::size_t i = 0; i < plan().results.size(); ++i) all.push_back({});
  for (const auto [kind, index, arena] : own_places_) {
    all.push_back(kind == Kind::Constant    ? number_buffer(plan().constants[index])
                  : kind == Kind::Temporary ? buffer_in(scratch, arena_starts_[arena] + index)
                                            : Buffer());
  }
  return all;
}

std::size_t BodyRunner::run(const Places& places, const Block& scratch, bool is_timed) const {
  const std::vector<ir::Step>& steps = plan().steps;
  std::size_t launches = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].tile) {
      const ir::Band& band = plan().band_of(steps[i]);
      std::vector<Buffers> buffers;
      for (int step = band.first; step <= band.last; ++step)
        buffers.push_back(buffers_of(step, places));
      const std::vector<Interval> times =
          BandRunner(plan(), band, executable_.kernels(), threads_).run(buffers, scratch);
      for (std::size_t k = 0; is_timed && k < times.size(); ++k) note_time(i + k, times[k]);
      launches += buffers.size();
      i = band.last;
      continue;
    }
    // It does not fill its spare room, which would take a good part of a tiny step.
    const auto list = buffers_of<boost::container::small_vector<Buffer, 32>>(i, places);
    const std::span buffers(list.data(), list.size());
    if (steps[i].is_copy && is_same_place(buffers[0], buffers[1])) continue;
    ++launches;
    if (is_timed) {
      note_time(i, executable_.kernel(i).run_timed(buffers, scratch)());
    } else {
      executable_.kernel(i).run(buffers, scratch);
    }
  }
  if (is_timed) {
    const std::scoped_lock lock(mutex_);
    ++timed_runs_;
  }
  return launches;
}

void BodyRunner::note_time(std::size_t step, const Interval& time) const {
  if (Recording::any()) {
    const ir::Graph& graph = plan().graph;
    Recording::add(kBodyEvent,
                   ir::kernel_name(graph, ir::kernel_roots(graph)[plan().steps[step].kernel]),
                   [time] { return time; });
  }
  const std::scoped_lock lock(mutex_);
  spent_[step] += time.duration;
}

bool BodyRunner::asks_storage_for(std::size_t parameter) const {
  for (std::size_t step = 0; step < step_places_.size(); ++step) {
    for (std::size_t i = 0; i < step_places_[step].size(); ++i) {
      if (step_places_[step][i] == parameter &&
          (plan().steps[step].tile || !executable_.kernel(step).asks_storage_for(i)))
        return false;
    }
  }
  return std::ranges::count(outputs_, parameter) == 0;
}

BodyProfile BodyRunner::profile() const {
  BodyProfile profile{&executable_, {}};
  const std::scoped_lock lock(mutex_);
  for (std::size_t step = 0; timed_runs_ > 0 && step < spent_.size(); ++step)
    profile.seconds.push_back(std::chrono::duration<double>(spent_[step] / timed_runs_).count());
  return profile;
}

std::string BodyRunner::describe() const {
  const std::size_t count = plan().steps.size();
  return cat(count, count == 1 ? " launch" : " launches");
}

}  // namespace lazuli::runtime
