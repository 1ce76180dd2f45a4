// What lets the host run ahead of an accelerator through a whole plan. Both parts are words in the
// scratch memory of the run.
//
// A kernel that meets a bad index notes that in the fault, and goes on with index 0. The host looks
// there once: at the end of the run, or before a step that could not be undone.
//
// The kernels of a branch, or of a loop with a condition, first look at a gate, and do nothing
// unless that is 0. So the host can launch both branches, or many steps, while the device decides.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/loop_program.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::runtime {

// What a device does with gates. Offsets are into the block of the scratch memory.
class Gates {
 public:
  static constexpr std::size_t kBytes = sizeof(std::int32_t);  // Of one.

  virtual ~Gates() = default;

  // Opens the first of two gates if the condition holds, and else the second. The other gets
  // `mark`. If `outer` is closed, both get its mark.
  virtual void set(const Buffer& pair, std::optional<std::size_t> outer, const Buffer& condition,
                   std::int32_t mark) const = 0;
  // Unless the gate is closed. `from` may be a number.
  virtual void copy(const Buffer& gate, const Buffer& to, const Buffer& from,
                    std::size_t bytes) const = 0;
};

// It is this thread's current one while it lives.
class DeviceRun {
 public:
  struct Fault {
    std::int32_t number = 0;  // Of the lookup, from 1. It is 0 if all is well.
    std::int64_t index = 0;
  };

  // Unless it `checks`, no index can be bad.
  DeviceRun(const Block& scratch, std::size_t fault_offset, bool checks);
  DeviceRun(const DeviceRun&) = delete;
  DeviceRun& operator=(const DeviceRun&) = delete;
  ~DeviceRun();

  // Null on the host.
  static DeviceRun* current();

  [[nodiscard]] std::size_t fault_offset() const { return fault_offset_; }
  // Before a kernel with these lookups, which must outlive the run. Their numbers follow the
  // result.
  std::int64_t expect(std::span<const ir::Access> lookups);
  // Waits, and throws for the first bad index, if a kernel since the last call could have met one.
  static void settle();

  // The one that kernels look at now.
  [[nodiscard]] std::optional<std::size_t> gate() const { return gate_; }
  void copy_unless_closed(const Buffer& to, const Buffer& from, std::size_t bytes) const;

  // While it lives, the current run's kernels and copies are behind the gate.
  class BehindGate {
   public:
    BehindGate(const Gates& gates, std::size_t offset);
    BehindGate(const BehindGate&) = delete;
    BehindGate& operator=(const BehindGate&) = delete;
    ~BehindGate() { run_.gate_ = outer_; }

   private:
    DeviceRun& run_;
    std::optional<std::size_t> outer_;
  };

 private:
  const Block& scratch_;
  std::size_t fault_offset_;
  bool checks_;
  bool is_settled_ = true;
  std::vector<const ir::Access*> lookups_;
  const Gates* gates_ = nullptr;
  std::optional<std::size_t> gate_;
  DeviceRun* outer_;
};

}  // namespace lazuli::runtime
