#include "runtime/device_run.hpp"

#include <algorithm>
#include <utility>

#include "runtime/buffers.hpp"

namespace lazuli::runtime {
namespace {

constinit thread_local DeviceRun* current_run = nullptr;

}  // namespace

DeviceRun::DeviceRun(const Block& scratch, std::size_t fault_offset, bool checks)
    : scratch_(scratch),
      fault_offset_(fault_offset),
      checks_(checks),
      outer_(std::exchange(current_run, this)) {}

DeviceRun::~DeviceRun() { current_run = outer_; }

DeviceRun* DeviceRun::current() { return current_run; }

std::int64_t DeviceRun::expect(std::span<const ir::Access> lookups) {
  if (!checks_) return 0;
  if (lookups_.empty()) clear_bytes(buffer_in(scratch_, fault_offset_), sizeof(Fault));
  is_settled_ = false;
  // A loop launches the same kernels again.
  const std::int64_t first = std::ranges::find(lookups_, lookups.data()) - lookups_.begin();
  if (first == std::ssize(lookups_)) {
    for (const ir::Access& lookup : lookups) lookups_.push_back(&lookup);
  }
  return first;
}

void DeviceRun::settle() {
  DeviceRun* run = current_run;
  if (run == nullptr || std::exchange(run->is_settled_, true)) return;
  Fault fault;
  run->scratch_.read(run->fault_offset_, std::as_writable_bytes(std::span(&fault, 1)));
  if (fault.number == 0) return;
  const ir::Access& lookup = *run->lookups_.at(fault.number - 1);
  throw_bad_index(lookup.lookup, fault.index, lookup.lookup_extent, lookup.where);
}

void DeviceRun::copy_unless_closed(const Buffer& to, const Buffer& from, std::size_t bytes) const {
  gates_->copy(buffer_in(scratch_, gate_.value()), to, from, bytes);
}

DeviceRun::BehindGate::BehindGate(const Gates& gates, std::size_t offset)
    : run_(*current_run), outer_(std::exchange(run_.gate_, offset)) {
  run_.gates_ = &gates;
}

}  // namespace lazuli::runtime
