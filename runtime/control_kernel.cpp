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
  BranchKernel(const ir::Control& control, const Backend& backend, Accelerator* place)
      : ControlKernel(control, place) {
    for (const auto& plan : parts_.plans) bodies_.emplace_back(*plan, parts_.operands, backend);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return std::max(bodies_.front().scratch_bytes(), bodies_.back().scratch_bytes());
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return buffer > 0 && buffer < parts_.operands &&
           std::ranges::all_of(
               bodies_, [&](const auto& body) { return body.asks_storage_for(buffer); });
  }
  [[nodiscard]] std::string implementation() const override {
    return cat(parts_.op == ir::Op::Cond ? "one branch, of " : "its body, in ",
               join(bodies_, " or of ", &BodyRunner::describe));
  }
  [[nodiscard]] std::vector<BodyProfile> bodies() const override {
    std::vector<BodyProfile> all;
    std::ranges::transform(bodies_, std::back_inserter(all), &BodyRunner::profile);
    return all;
  }

 private:
  void run_bodies(std::span<const Buffer> buffers, const Block& scratch,
                  bool is_timed) const override {
    const bool takes_first =
        parts_.op != ir::Op::Cond || first_element<std::uint8_t>(buffers[0]) != 0;
    const BodyRunner& body = takes_first ? bodies_.front() : bodies_.back();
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

  std::deque<BodyRunner> bodies_;
};

}  // namespace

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
                                           Accelerator* place) {
  return std::make_unique<BranchKernel>(control, backend, place);
}

}  // namespace lazuli::runtime
