#include "runtime/control_kernel.hpp"

#include <deque>

#include "ir/control.hpp"
#include "runtime/body_runner.hpp"
#include "runtime/buffers.hpp"
#include "runtime/counters.hpp"

namespace lazuli::runtime {
namespace {

// A body writes straight to the op's results. An output that it does not compute is copied there.
class BranchKernel final : public ControlKernel {
 public:
  BranchKernel(const ir::Control& control, const Backend& backend, Accelerator* place,
               const Gates* gates)
      : ControlKernel(control, place), gates_(parts_.op == ir::Op::Cond ? gates : nullptr) {
    for (const auto& plan : parts_.plans) bodies_.emplace_back(*plan, parts_.operands, backend);
    body_bytes_ =
        ir::round_up(std::max(bodies_.front().scratch_bytes(), bodies_.back().scratch_bytes()),
                     ir::kCacheLineBytes);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return body_bytes_ + (gates_ != nullptr ? 2 * Gates::kBytes : 0);
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return buffer > 0 && buffer < parts_.operands &&
           std::ranges::all_of(
               bodies_, [&](const auto& body) { return body.asks_storage_for(buffer); });
  }
  [[nodiscard]] std::string implementation() const override {
    return cat(parts_.op == ir::Op::Cond ? "one branch, of " : "its body, in ",
               join(bodies_, " or of ", &BodyRunner::describe),
               gates_ != nullptr ? ", which the device chooses" : "");
  }
  [[nodiscard]] std::vector<BodyProfile> bodies() const override {
    std::vector<BodyProfile> all;
    std::ranges::transform(bodies_, std::back_inserter(all), &BodyRunner::profile);
    return all;
  }

 private:
  void run_bodies(std::span<const Buffer> buffers, const Block& scratch,
                  bool is_timed) const override {
    if (gates_ != nullptr && buffers[0].data == nullptr && !is_timed) {
      gates_->set(buffer_in(scratch, body_bytes_), DeviceRun::current()->gate(), buffers[0], 1);
      for (std::size_t i = 0; i < 2; ++i) {
        const DeviceRun::BehindGate gate(*gates_, body_bytes_ + i * Gates::kBytes);
        run_body(bodies_[i], buffers, scratch, false);
      }
      return;
    }
    const bool takes_first =
        parts_.op != ir::Op::Cond || first_element<std::uint8_t>(buffers[0]) != 0;
    run_body(takes_first ? bodies_.front() : bodies_.back(), buffers, scratch, is_timed);
  }

  void run_body(const BodyRunner& body, std::span<const Buffer> buffers, const Block& scratch,
                bool is_timed) const {
    const std::span<const Buffer> results = buffers.subspan(parts_.operands);
    Places places = body.places(buffers, scratch);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (body.plan().slots[body.plan().graph.outputs[i]].kind == ir::Slot::Kind::Result)
        places[body.output_place(i)] = results[i];
    }
    counters.launches.add(body.run(places, scratch, is_timed));
    for (std::size_t i = 0; i < results.size(); ++i)
      copy_bytes(results[i], places[body.output_place(i)], parts_.output_bytes[i]);
  }

  const Gates* gates_;
  std::deque<BodyRunner> bodies_;
  std::size_t body_bytes_ = 0;  // Of the scratch. The gates follow.
};

// Of all its bodies. Nothing if the host has a part in any.
std::optional<std::size_t> blind_launches(const ir::ControlParts& parts) {
  std::size_t count = 0;
  for (const auto& plan : parts.plans) {
    for (const ir::Step& step : plan->steps) {
      const ir::Control* inner = ir::control_in(step.work);
      const bool needs_host =
          inner != nullptr && (is_loop(inner->parts->op) ||
                               (inner->parts->op == ir::Op::Cond && !suits_gates(*inner->parts)));
      const std::optional<std::size_t> own = inner != nullptr ? blind_launches(*inner->parts) : 1;
      if (needs_host || !own || ir::library_call_in(step.work) != nullptr) return std::nullopt;
      count += *own;
    }
  }
  return count;
}

}  // namespace

bool suits_gates(const ir::ControlParts& parts) {
  constexpr std::size_t kMostInBranches = 32;
  if (parts.op != ir::Op::While && parts.op != ir::Op::Cond) return false;
  const std::optional<std::size_t> launches = blind_launches(parts);
  return launches && (parts.op == ir::Op::While || *launches <= kMostInBranches);
}

Timing ControlKernel::run_timed(std::span<const Buffer> buffers, const Block& scratch) const {
  if (place_ != nullptr) place_->finish();
  const Clock::time_point start = Clock::now();
  run_bodies(buffers, scratch, true);
  if (place_ != nullptr) place_->finish();
  return since(start);
}

std::string ControlKernel::code(CodeForm form) const {
  std::vector<std::string> pieces;
  for (const BodyProfile& body : bodies()) {
    for (const SharedKernel& kernel : body.executable->kernels()) {
      std::string piece = kernel->code(form);
      if (std::ranges::count(pieces, piece) == 0) pieces.push_back(std::move(piece));
    }
  }
  return join(pieces, "");
}

std::int64_t start_loop(const ir::Control& loop, std::span<const Buffer> buffers) {
  const ir::ControlParts& parts = *loop.parts;
  const std::int64_t count =
      parts.op == ir::Op::Scan ? first_element<std::int64_t>(buffers[0]) : INT64_MAX;
  const std::int64_t steps = ir::steps_taken(count, loop.length, parts.form);
  for (std::size_t i = parts.form.states; i < parts.output_bytes.size(); ++i) {
    const std::size_t row = parts.output_bytes[i];
    clear_bytes(moved_on(buffers[parts.operands + i], steps * row), (loop.length - steps) * row);
  }
  return steps;
}

std::unique_ptr<Kernel> make_branch_kernel(const ir::Control& control, const Backend& backend,
                                           Accelerator* place, const Gates* gates) {
  return std::make_unique<BranchKernel>(control, backend, place, gates);
}

}  // namespace lazuli::runtime
