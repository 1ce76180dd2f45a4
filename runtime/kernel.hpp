// What a backend makes of one step of a plan.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/op.hpp"
#include "lazuli/source_location.hpp"
#include "runtime/block.hpp"
#include "runtime/profile.hpp"

namespace lazuli::runtime {

class Executable;
class Storage;

// A number that is bound to a run lies in the host's memory, and in no block, whatever the device.
struct Buffer {
  std::byte* data = nullptr;  // Null on an accelerator.
  const Block* block = nullptr;
  std::size_t offset = 0;      // In bytes, into the block.
  Storage* storage = nullptr;  // Only for an input of the plan, which may be a weight.
  bool is_constant = false;    // Every run of the plan has this input.
  bool is_reread = false;      // Each step of a loop reads it, so it is likely in a cache.
};

enum class CodeForm : std::uint8_t { LlvmIr, Assembly, OpenCl };

// One body of a loop or a branch, for reports.
struct BodyProfile {
  const Executable* executable = nullptr;
  std::vector<double> seconds;  // The mean for each step, over the runs that were timed, if any.
};

// Any number of threads may run one at a time.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // `buffers` are those of the step. `scratch` has `scratch_bytes()` for this call alone.
  virtual void run(std::span<const Buffer> buffers, const Block& scratch) const = 0;
  // The same, and says when it ran: by the host's clock, unless the device has a better one.
  [[nodiscard]] virtual Timing run_timed(std::span<const Buffer> buffers,
                                         const Block& scratch) const {
    const Clock::time_point start = Clock::now();
    run(buffers, scratch);
    return since(start);
  }
  [[nodiscard]] virtual std::size_t scratch_bytes() const = 0;
  // Whether it reads this buffer only through `Buffer::storage`, when there is one.
  [[nodiscard]] virtual bool asks_storage_for(std::size_t /*buffer*/) const { return false; }

  // How it runs, in a few words.
  [[nodiscard]] virtual std::string implementation() const = 0;
  // Generated afresh; empty if the kernel has no such form.
  [[nodiscard]] virtual std::string code(CodeForm /*form*/) const { return ""; }
  [[nodiscard]] virtual std::vector<BodyProfile> bodies() const { return {}; }
};

using SharedKernel = std::shared_ptr<const Kernel>;
using Kernels = std::vector<SharedKernel>;

// For an op that `tests_operands`. `throw_bad_index` does the same for such an op.
[[noreturn]] void throw_refusal(ir::Op op, SourceLocation where);
[[noreturn]] void throw_bad_index(ir::Op op, std::int64_t index, std::int64_t extent,
                                  SourceLocation where);

}  // namespace lazuli::runtime
