// A loop that launches the kernels of its body in each step.
//
// The states take turns in a ring of buffers, which are the loop's results and some spares. A step
// writes a state over the one that it replaces if the body's plan allows that, and else to a spare.
// A state that only moves to another's place, as the last field of a wave does, is not copied.
#include <algorithm>

#include "runtime/body_runner.hpp"
#include "runtime/buffers.hpp"
#include "runtime/control_kernel.hpp"
#include "runtime/counters.hpp"

namespace lazuli::runtime {
namespace {

using Kind = ir::Slot::Kind;
using Ring = detail::SmallVector<Buffer, 8>;

// Timing costs more than a tiny step does.
constexpr std::int64_t kTimedSteps = 16;
// Each submission waits if the device has fallen far behind, so that its queue stays short.
constexpr std::int64_t kStepsPerSubmission = 8;

class SteppingKernel final : public ControlKernel {
 public:
  SteppingKernel(const ir::Control& control, const Backend& backend, Accelerator* place)
      : ControlKernel(control, place),
        form_(parts_.form),
        body_(*parts_.plans[0], parts_.operands, backend),
        scratch_bytes_(body_.scratch_bytes()),
        ring_bytes_(parts_.output_bytes.begin(), parts_.output_bytes.begin() + form_.states) {
    std::vector<bool> is_placed(body_.plan().results.size());
    route_states(is_placed);
    route_rows(is_placed);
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
                   : cat(", with ", spares, spares == 1 ? " spare buffer" : " spare buffers"));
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

  void run_bodies(std::span<const Buffer> buffers, const Block& scratch,
                  bool is_timed) const override {
    const std::int64_t steps = start_loop(control_, buffers);
    bool goes_on = parts_.op != ir::Op::While || first_element<std::uint8_t>(buffers[0]) != 0;
    const std::span<const Buffer> results = buffers.subspan(parts_.operands);
    Ring ring(results.begin(), results.begin() + form_.states);
    for (std::size_t j = 0; j < form_.states; ++j)
      copy_bytes(ring[j], buffers[1 + j], ring_bytes_[j]);
    for (const std::size_t start : spares_) ring.push_back(buffer_in(scratch, start));

    ir::Bits counter = 0;
    Places places = body_.places(buffers, scratch);
    places[0] = number_buffer(counter);
    for (const auto [place, start] : fixed_) places[place] = buffer_in(scratch, start);
    // Every step reads the same weights, so they are worth packing at once.
    for (std::size_t k = form_.first_captured(); k < parts_.operands; ++k)
      places[k].is_constant = true;

    std::size_t launches = 0;
    Ring before = ring;
    for (std::int64_t step = 0; step < steps && goes_on; ++step) {
      counter = form_.is_reversed ? steps - 1 - step : step;
      const auto row_of = [&](std::size_t i) {
        return moved_on(results[i], counter * parts_.output_bytes[i]);
      };
      std::copy_n(ring.begin(), form_.states, places.begin() + 1);
      bind_slices(buffers, counter, places);
      for (const auto [place, position] : written_states_) places[place] = ring[position];
      for (const auto [place, i] : written_rows_) places[place] = row_of(i);

      launches += body_.run(places, scratch, is_timed && step < kTimedSteps);

      for (const auto [place, position] : copied_states_)
        copy_bytes(ring[position], places[place], ring_bytes_[position]);
      for (const auto [place, i] : copied_rows_)
        copy_bytes(row_of(i), places[place], parts_.output_bytes[i]);
      if (parts_.op == ir::Op::While)
        goes_on = first_element<std::uint8_t>(places[body_.output_place(form_.states)]) != 0;
      std::ranges::copy(ring, before.begin());
      for (std::size_t i = 0; i < ring.size(); ++i) ring[i] = before[next_[i]];
      if (place_ != nullptr && (step + 1) % kStepsPerSubmission == 0) place_->submit();
    }
    counters.launches.add(launches);
    bring_home(ring, results, buffer_in(scratch, parking_));
  }

  void bind_slices(std::span<const Buffer> buffers, std::size_t row, Places& places) const {
    for (std::size_t k = form_.first_slice(); k < form_.first_captured(); ++k) {
      const std::size_t bytes = parts_.slice_bytes[k - form_.first_slice()];
      if (can_point_at_rows(bytes)) {
        places[k] = moved_on(buffers[k], row * bytes);
      } else {
        copy_bytes(places[k], moved_on(buffers[k], row * bytes), bytes);
      }
    }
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

  ir::LoopForm form_;
  BodyRunner body_;
  std::size_t scratch_bytes_;
  std::vector<std::size_t> ring_bytes_;
  std::vector<std::size_t> spares_;  // Where they start in the scratch.
  std::vector<std::size_t> next_;    // For each position of the ring, where its next buffer is now.
  std::size_t parking_ = 0;
  // The outputs that the body writes where they belong, and those that are copied there.
  std::vector<Link> written_states_, copied_states_;
  std::vector<Link> written_rows_, copied_rows_;
  std::vector<Link> fixed_;  // The places that lie in the scratch.
};

}  // namespace

std::unique_ptr<Kernel> make_stepping_kernel(const ir::Control& control, const Backend& backend,
                                             Accelerator* place) {
  return std::make_unique<SteppingKernel>(control, backend, place);
}

}  // namespace lazuli::runtime
