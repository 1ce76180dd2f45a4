// A loop that launches the kernels of its body in each step.
//
// The states take turns in a ring of buffers, which are the loop's results and some spares. A step
// writes a state over the one that it replaces if the body's plan allows that, and else to a spare.
// A state that only moves to another's place, as the last field of a wave does, is not copied.
#include <algorithm>
#include <bit>

#include "runtime/body_runner.hpp"
#include "runtime/buffers.hpp"
#include "runtime/control_kernel.hpp"
#include "runtime/counters.hpp"
#include "runtime/interruption.hpp"
#include "runtime/parallel.hpp"
#include "runtime/standing_team.hpp"

namespace lazuli::runtime {
namespace {

using Kind = ir::Slot::Kind;
using Ring = detail::SmallVector<Buffer, 8>;

// Timing costs more than a tiny step does.
constexpr std::int64_t kTimedSteps = 16;
// Each submission waits if the device has fallen far behind, so that its queue stays short.
constexpr std::int64_t kStepsPerSubmission = 8;
// Behind a gate, the host launches a quarter as many steps again before it asks whether the loop
// has ended, within these limits. So few are launched in vain.
constexpr std::int64_t kFewestBlindSteps = 4, kMostBlindSteps = 256;
// A long loop asks for bad indices whenever its steps have doubled, so that it fails in good time.
constexpr std::int64_t kFirstIndexCheck = 1024;
constexpr std::size_t kFetchedBytes = 1024;
// A team stands for this long, and then gathers again with as many threads as have a core.
constexpr std::chrono::milliseconds kTeamTime{10};
constexpr int kStepsPerLook = 4;  // At the clock.

class SteppingKernel final : public ControlKernel {
 public:
  SteppingKernel(const ir::Control& control, const Backend& backend, Accelerator* place,
                 LoopAids aids)
      : ControlKernel(control, place),
        aids_(std::move(aids)),
        form_(parts_.form),
        body_(*parts_.plans[0], parts_.operands, backend),
        scratch_bytes_(
            std::max(body_.scratch_bytes(), aids_.sweep ? aids_.sweep->scratch_bytes() : 0)),
        ring_bytes_(parts_.output_bytes.begin(), parts_.output_bytes.begin() + form_.states) {
    std::vector<bool> is_placed(body_.plan().results.size());
    route_states(is_placed);
    route_rows(is_placed);
    if (aids_.gates != nullptr && parts_.op == ir::Op::While) gate_ = reserve(2 * Gates::kBytes);
    turns_ = !std::ranges::is_sorted(next_);
    if (!copied_states_.empty() || !copied_rows_.empty()) aids_.sweep = nullptr;
    for (std::size_t result = 0; result < is_placed.size(); ++result) {
      if (!is_placed[result])
        fixed_.push_back({body_.result_place(result), reserve(body_.plan().results[result].bytes)});
    }
    for (std::size_t k = 0; k < form_.slices; ++k) {
      if (!can_point_at_rows(parts_.slice_bytes[k]))
        fixed_.push_back({form_.first_slice() + k, reserve(parts_.slice_bytes[k])});
    }
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return scratch_bytes_; }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return buffer >= form_.first_captured() && buffer < parts_.operands &&
           body_.asks_storage_for(buffer);
  }
  [[nodiscard]] std::string implementation() const override {
    const std::size_t spares = spares_.size();
    return cat(body_.describe(), " in each step",
               form_.states == 0 ? ""
               : spares == 0
                   ? ", with the state in place"
                   : cat(", with ", spares, spares == 1 ? " spare buffer" : " spare buffers"),
               aids_.sweep ? ", " + aids_.sweep->implementation() : "",
               gate_ ? ", which the device ends" : "");
  }
  [[nodiscard]] std::vector<BodyProfile> bodies() const override { return {body_.profile()}; }

 private:
  // A place of the body, and a position in the ring or in the scratch, or the number of a result.
  struct Link {
    std::size_t place;
    std::size_t number;
  };

  std::size_t reserve(std::size_t bytes) {
    return std::exchange(scratch_bytes_, scratch_bytes_ + ir::round_up(bytes, ir::kCacheLineBytes));
  }

  // The kernels of an accelerator load whole vectors, which must be aligned.
  [[nodiscard]] bool can_point_at_rows(std::size_t row_bytes) const {
    return place_ == nullptr || row_bytes % ir::kCacheLineBytes == 0;
  }

  [[nodiscard]] const ir::Slot& slot_of(std::size_t output) const {
    return body_.plan().slots[body_.plan().graph.outputs[output]];
  }

  void route_states(std::vector<bool>& is_placed) {
    std::vector<bool> is_taken(form_.states);
    for (std::size_t j = 0; j < form_.states; ++j) {
      const ir::Slot& slot = slot_of(j);
      const bool is_written = slot.kind == Kind::Result && !is_placed[slot.index];
      std::optional<std::size_t> old;
      if (is_written) old = body_.plan().results[slot.index].donor;
      if (slot.kind == Kind::Input && form_.is_state(slot.index)) old = slot.index;
      const bool reuses = old && !is_taken[*old - 1];
      next_.push_back(reuses ? *old - 1 : ring_bytes_.size());
      if (reuses) {
        is_taken[*old - 1] = true;
      } else {
        ring_bytes_.push_back(parts_.output_bytes[j]);
        spares_.push_back(reserve(parts_.output_bytes[j]));
      }
      if (is_written) is_placed[slot.index] = true;
      if (is_written || !reuses)
        (is_written ? written_states_ : copied_states_)
            .push_back({body_.output_place(j), next_[j]});
    }
    // The buffers that no state has taken are the next spares.
    for (std::size_t spare = form_.states; spare < ring_bytes_.size(); ++spare) {
      std::size_t j = 0;
      while (is_taken[j] || ring_bytes_[j] != ring_bytes_[spare]) ++j;
      is_taken[j] = true;
      next_.push_back(j);
    }
    std::size_t most_moved = 0;
    for (std::size_t j = 0; j < form_.states; ++j) {
      const bool only_swaps_with_spare = next_[j] >= form_.states && next_[next_[j]] == j;
      if (next_[j] != j && !only_swaps_with_spare)
        most_moved = std::max(most_moved, ring_bytes_[j]);
    }
    parking_ = reserve(most_moved);
  }

  void route_rows(std::vector<bool>& is_placed) {
    for (std::size_t i = form_.states; i < parts_.output_bytes.size(); ++i) {
      const ir::Slot& slot = slot_of(i);
      const bool is_written = slot.kind == Kind::Result && !is_placed[slot.index] &&
                              can_point_at_rows(parts_.output_bytes[i]);
      if (is_written) is_placed[slot.index] = true;
      (is_written ? written_rows_ : copied_rows_).push_back({body_.output_place(i), i});
    }
  }

  // How far one call has come.
  struct Run {
    std::span<const Buffer> buffers;
    std::span<const Buffer> results;
    const Block& scratch;
    std::int64_t steps = 0;
    bool goes_on = true;
    Ring ring = {};
    Ring before = {};
    Places places = {};
    std::int64_t step = 0;
    std::size_t launches = 0;

    [[nodiscard]] bool is_over() const { return step >= steps || !goes_on; }
  };

  [[nodiscard]] Run start(std::span<const Buffer> buffers, const Block& scratch) const {
    Run run{buffers, buffers.subspan(parts_.operands), scratch, start_loop(control_, buffers),
            parts_.op != ir::Op::While || first_element<std::uint8_t>(buffers[0]) != 0};
    for (std::size_t j = 0; j < form_.states; ++j) {
      run.ring.push_back(run.results[j]);
      copy_bytes(run.ring[j], buffers[1 + j], ring_bytes_[j]);
    }
    for (const std::size_t start : spares_) run.ring.push_back(buffer_in(scratch, start));
    run.before = run.ring;
    run.places = body_.places(buffers, scratch);
    for (const auto [place, start] : fixed_) run.places[place] = buffer_in(scratch, start);
    // Every step reads the same weights, so they are worth packing at once.
    for (std::size_t k = form_.first_captured(); k < parts_.operands; ++k) {
      run.places[k].is_constant = true;
      run.places[k].is_reread = true;
    }
    return run;
  }

  void run_bodies(std::span<const Buffer> buffers, const Block& scratch,
                  bool is_timed) const override {
    Run run = start(buffers, scratch);
    while (is_timed && !run.is_over() && run.step < kTimedSteps) take_step(run, true);
    for (bool may_gather = aids_.standing_threads > 1; !run.is_over();) {
      const std::uint64_t jobs = parallel_jobs();
      go_on(run);
      // The first step may have used threads only to pack weights.
      if (may_gather && run.step > 1 && parallel_jobs() > jobs) {
        while (may_gather && !run.is_over()) may_gather = go_on_in_team(run);
      }
    }
    counters.launches.add(run.launches);
    bring_home(run.ring, run.results, buffer_in(scratch, parking_));
  }

  void go_on(Run& run) const {
    Interruption::throw_if_asked();
    aids_.sweep                              ? sweep(run)
    : gate_&& condition(run).data == nullptr ? run_ahead(run)
                                             : take_step(run, false);
  }

  [[nodiscard]] const Buffer& condition(const Run& run) const {
    return run.places[body_.output_place(form_.states)];
  }

  // The step whose condition fails closes the gate, and marks it with its number.
  void run_ahead(Run& run) const {
    const std::int64_t first = run.step;
    const std::int64_t count =
        std::min(std::clamp(first / 4, kFewestBlindSteps, kMostBlindSteps), run.steps - first);
    const Ring ring = run.ring;
    const Buffer gate = buffer_in(run.scratch, *gate_);
    clear_bytes(gate, Gates::kBytes);
    for (std::int32_t mark = 1; mark <= count; ++mark) {
      const DeviceRun::BehindGate behind(*aids_.gates, *gate_);
      launch_step(run, false);
      aids_.gates->set(gate, gate_, condition(run), mark);
      finish_step(run);
    }
    const auto taken = first_element<std::int32_t>(gate);
    if (taken == 0) return;
    run.goes_on = false;
    run.ring = ring;
    for (run.step = first; run.step < first + taken;) turn_ring(run);
  }

  // Returns whether the steps are short enough to gain from it.
  bool go_on_in_team(Run& run) const {
    int looks = 0;
    StandingTeam::gather(aids_.standing_threads, [&] {
      for (const auto end = Clock::now() + kTeamTime; !run.is_over() && Clock::now() < end;
           ++looks) {
        for (int i = 0; i < kStepsPerLook && !run.is_over(); ++i) go_on(run);
      }
    });
    return looks > 1;
  }

  [[nodiscard]] Buffer row_of(const Run& run, std::size_t result, ir::Bits counter) const {
    return moved_on(run.results[result], counter * parts_.output_bytes[result]);
  }

  // The counter must last until the step has run.
  void bind_step(Run& run, ir::Bits& counter) const {
    counter = form_.is_reversed ? run.steps - 1 - run.step : run.step;
    run.places[0] = number_buffer(counter);
    std::copy_n(run.ring.begin(), form_.states, run.places.begin() + 1);
    bind_slices(run.buffers, counter, run.places);
    for (const auto [place, position] : written_states_) run.places[place] = run.ring[position];
    for (const auto [place, i] : written_rows_) run.places[place] = row_of(run, i, counter);
  }

  void turn_ring(Run& run) const {
    ++run.step;
    if (!turns_) return;
    std::ranges::copy(run.ring, run.before.begin());
    for (std::size_t i = 0; i < next_.size(); ++i) run.ring[i] = run.before[next_[i]];
  }

  void take_step(Run& run, bool is_timed) const {
    launch_step(run, is_timed);
    if (parts_.op == ir::Op::While) run.goes_on = first_element<std::uint8_t>(condition(run)) != 0;
    finish_step(run);
  }

  void launch_step(Run& run, bool is_timed) const {
    ir::Bits counter = 0;
    bind_step(run, counter);
    run.launches += body_.run(run.places, run.scratch, is_timed);
    for (const auto [place, position] : copied_states_)
      copy_bytes(run.ring[position], run.places[place], ring_bytes_[position]);
    for (const auto [place, i] : copied_rows_)
      copy_bytes(row_of(run, i, counter), run.places[place], parts_.output_bytes[i]);
  }

  void finish_step(Run& run) const {
    turn_ring(run);
    if (place_ != nullptr && run.step % kStepsPerSubmission == 0) place_->submit();
    if (run.step >= kFirstIndexCheck && std::has_single_bit(static_cast<std::uint64_t>(run.step)))
      DeviceRun::settle();
  }

  void sweep(Run& run) const {
    std::vector<ir::Bits> counters(std::min(aids_.sweep->most_steps(), run.steps - run.step));
    std::vector<Buffers> launches;
    for (ir::Bits& counter : counters) {
      bind_step(run, counter);
      for (std::size_t i = 0; i < body_.plan().steps.size(); ++i)
        launches.push_back(body_.buffers_of(i, run.places));
      turn_ring(run);
    }
    aids_.sweep->run(launches, run.scratch);
    run.launches += launches.size();
  }

  void bind_slices(std::span<const Buffer> buffers, std::size_t row, Places& places) const {
    for (std::size_t k = form_.first_slice(); k < form_.first_captured(); ++k) {
      const std::size_t bytes = parts_.slice_bytes[k - form_.first_slice()];
      if (can_point_at_rows(bytes)) {
        places[k] = moved_on(buffers[k], row * bytes);
        if (place_ == nullptr) fetch_later_row(places[k].data, bytes);
      } else {
        copy_bytes(places[k], moved_on(buffers[k], row * bytes), bytes);
      }
    }
  }

  // A short row is over before the processor has noticed that it is being read.
  void fetch_later_row(const std::byte* row, std::size_t bytes) const {
    const std::uintptr_t distance = form_.is_reversed ? -2 * bytes : 2 * bytes;
    const auto later = reinterpret_cast<std::uintptr_t>(row) + distance;
    for (std::size_t offset = 0; offset < std::min(bytes, kFetchedBytes);
         offset += ir::kCacheLineBytes)
      __builtin_prefetch(
          reinterpret_cast<const void*>(later + offset));  // NOLINT(performance-no-int-to-ptr)
  }

  // Moves each state to its own result. Where states hold each other's, one steps aside first.
  void bring_home(Ring& ring, std::span<const Buffer> homes, const Buffer& parking) const {
    const auto move = [&](std::size_t j, const Buffer& to) {
      copy_bytes(to, std::exchange(ring[j], to), ring_bytes_[j]);
    };
    const auto is_free = [&](const Buffer& home) {
      return std::none_of(ring.begin(), ring.begin() + form_.states,
                          [&](const Buffer& state) { return is_same_place(state, home); });
    };
    while (true) {
      std::optional<std::size_t> waiting, ready;
      for (std::size_t j = 0; j < form_.states; ++j) {
        if (!is_same_place(ring[j], homes[j])) (is_free(homes[j]) ? ready : waiting) = j;
      }
      if (!ready && !waiting) return;
      ready ? move(*ready, homes[*ready]) : move(*waiting, parking);
    }
  }

  LoopAids aids_;
  ir::LoopForm form_;
  BodyRunner body_;
  std::size_t scratch_bytes_;
  std::vector<std::size_t> ring_bytes_;
  std::vector<std::size_t> spares_;  // Where they start in the scratch.
  std::vector<std::size_t> next_;    // For each position of the ring, where its next buffer is now.
  bool turns_ = false;
  std::size_t parking_ = 0;
  std::optional<std::size_t> gate_;  // In the scratch.
  // The outputs that the body writes where they belong, and those that are copied there.
  std::vector<Link> written_states_, copied_states_;
  std::vector<Link> written_rows_, copied_rows_;
  std::vector<Link> fixed_;  // The places that lie in the scratch.
};

}  // namespace

std::unique_ptr<Kernel> make_stepping_kernel(const ir::Control& control, const Backend& backend,
                                             Accelerator* place, LoopAids aids) {
  return std::make_unique<SteppingKernel>(control, backend, place, std::move(aids));
}

}  // namespace lazuli::runtime
