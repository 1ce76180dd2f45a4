// A plan with a kernel for each step: binds buffers, and runs.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ir/plan.hpp"
#include "runtime/cached.hpp"
#include "runtime/index_proof.hpp"
#include "runtime/kernel.hpp"
#include "runtime/profile.hpp"
#include "runtime/storage.hpp"

namespace lazuli::runtime {

struct Binding {
  std::shared_ptr<Storage> storage;
  // Nothing will read it after a run that succeeds, so a result may take its place.
  bool donated = false;
  // It is part of a function or of a model, and not an argument.
  bool is_constant = false;
  // The plan sees the buffer from this byte on.
  std::size_t offset = 0;
};

using Results = detail::SmallVector<std::shared_ptr<Storage>, 4>;

// Told of each step that has been started: its number, its buffers and its time.
using AfterStep =
    std::function<void(std::size_t step, std::span<const Buffer> buffers, const Timing& timing)>;

// With their kernels.
std::size_t estimated_bytes(const ir::Graph& graph, std::span<const ir::Step> steps);

class Executable : public Cached {
 public:
  Executable(ir::Plan plan, Kernels kernels, Accelerator* place = nullptr, int threads = 1);

  // Returns the buffer of each output, and then of each wanted value; null for one of those that
  // was not stored. All memory is allocated before anything is written. On an accelerator it
  // returns once the steps are under way.
  [[nodiscard]] Results run(std::span<const Binding> inputs, std::span<const ir::Bits> scalars,
                            const AfterStep& after_step = {}) const;

  // What `run` allocates for these inputs, scratch memory included.
  [[nodiscard]] std::size_t bytes_needed(std::span<const Binding> inputs) const;
  // Whether `run` returns a buffer for this wanted value, with these inputs.
  [[nodiscard]] bool delivers(std::size_t wanted, std::span<const Binding> inputs) const;

  [[nodiscard]] const ir::Plan& plan() const { return plan_; }
  [[nodiscard]] bool has_control() const { return has_control_; }  // A loop or a branch.
  [[nodiscard]] const Kernel& kernel(std::size_t step) const { return *kernels_[step]; }
  [[nodiscard]] const Kernels& kernels() const { return kernels_; }
  [[nodiscard]] std::size_t scratch_bytes() const { return scratch_bytes_; }
  // After a failure: the inputs that this many steps may have overwritten.
  void mark_donors_as_lost(std::span<const Binding> inputs, std::size_t steps) const;

 private:
  // Whether the step touches a result that takes the place of an input.
  [[nodiscard]] bool overwrites(std::size_t step, std::span<const Binding> inputs) const;

  ir::Plan plan_;
  Kernels kernels_;
  Accelerator* place_;
  int threads_;
  bool has_collectives_;
  bool has_control_;
  std::size_t scratch_bytes_ = 0;
  // These two are for an accelerator.
  IndexProof proof_;
  std::size_t fault_offset_ = 0;
};

}  // namespace lazuli::runtime
