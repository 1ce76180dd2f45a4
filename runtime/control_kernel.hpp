// Loops and branches that the host drives, by launching the kernels of their bodies. They work on
// any device.
#pragma once

#include <memory>

#include "runtime/backend.hpp"
#include "runtime/device_run.hpp"
#include "runtime/sweep.hpp"

namespace lazuli::runtime {

// What a backend can add to the steps of a loop.
struct LoopAids {
  std::unique_ptr<Sweep> sweep = nullptr;
  int standing_threads = 1;      // See standing_team.hpp.
  const Gates* gates = nullptr;  // As for a branch.
};

// Whether the device should decide what runs, while the host launches all that might. That needs
// bodies in which the host decides nothing, and that cost little to launch in vain.
bool suits_gates(const ir::ControlParts& parts);

// `place` has the buffers; null is the host. With `gates`, the backend's kernels must heed them.
std::unique_ptr<Kernel> make_branch_kernel(const ir::Control& control, const Backend& backend,
                                           Accelerator* place, const Gates* gates = nullptr);
std::unique_ptr<Kernel> make_stepping_kernel(const ir::Control& control, const Backend& backend,
                                             Accelerator* place, LoopAids aids = {});

// Returns the most steps that a loop takes on these buffers, and clears the rows that come later.
std::int64_t start_loop(const ir::Control& loop, std::span<const Buffer> buffers);

// What those two share.
class ControlKernel : public Kernel {
 public:
  ControlKernel(ir::Control control, Accelerator* place)
      : control_(std::move(control)), parts_(*control_.parts), place_(place) {}

  void run(std::span<const Buffer> buffers, const Block& scratch) const final {
    run_bodies(buffers, scratch, false);
  }
  // On an accelerator it waits, before and after.
  [[nodiscard]] Timing run_timed(std::span<const Buffer> buffers, const Block& scratch) const final;
  [[nodiscard]] std::string code(CodeForm form) const final;

 protected:
  virtual void run_bodies(std::span<const Buffer> buffers, const Block& scratch,
                          bool is_timed) const = 0;

  ir::Control control_;
  const ir::ControlParts& parts_;
  Accelerator* place_;
};

}  // namespace lazuli::runtime
