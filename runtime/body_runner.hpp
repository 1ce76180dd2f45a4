// Runs the plan of a body on buffers that its loop or branch provides. It allocates nothing: the
// body's temporaries lie in the scratch memory of the step that it is part of.
#pragma once

#include <mutex>

#include "runtime/backend.hpp"
#include "runtime/band.hpp"
#include "runtime/executable.hpp"

namespace lazuli::runtime {

// Every buffer that a run of the body touches.
using Places = detail::SmallVector<Buffer, 32>;

class BodyRunner {
 public:
  // The body has this many parameters.
  BodyRunner(const ir::Plan& plan, std::size_t parameters, const Backend& backend);

  [[nodiscard]] const ir::Plan& plan() const { return executable_.plan(); }
  // It needs the start of the scratch.
  [[nodiscard]] std::size_t scratch_bytes() const { return scratch_bytes_; }

  // The first places are those of the parameters. The caller must fill them in, and those of the
  // plan's results.
  [[nodiscard]] Places places(std::span<const Buffer> operands, const Block& scratch) const;
  [[nodiscard]] std::size_t result_place(std::size_t result) const { return parameters_ + result; }
  [[nodiscard]] std::size_t output_place(std::size_t output) const { return outputs_[output]; }

  template <class List = Buffers>
  [[nodiscard]] List buffers_of(std::size_t step, const Places& places) const {
    List buffers;
    for (const std::size_t place : step_places_[step]) buffers.push_back(places[place]);
    return buffers;
  }
  // Returns the number of launches.
  std::size_t run(const Places& places, const Block& scratch, bool is_timed) const;

  // Whether no kernel reads the parameter other than through its Storage.
  [[nodiscard]] bool asks_storage_for(std::size_t parameter) const;
  [[nodiscard]] BodyProfile profile() const;
  [[nodiscard]] std::string describe() const;

 private:
  std::size_t place_of(ir::ValueId id);
  void note_time(std::size_t step, const Interval& time) const;

  Executable executable_;
  int threads_;
  std::size_t parameters_;
  std::size_t scratch_bytes_;
  std::vector<std::size_t> arena_starts_;
  std::vector<ir::Slot> own_places_;  // They follow those of the results.
  std::vector<std::vector<std::size_t>> step_places_;
  std::vector<std::size_t> outputs_;

  mutable std::mutex mutex_;
  mutable std::vector<Clock::duration> spent_;  // By step.
  mutable std::int64_t timed_runs_ = 0;
};

}  // namespace lazuli::runtime
