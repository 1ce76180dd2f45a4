// An in-order command queue, for the backend's kernels and for users' own.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "backends/opencl/api.hpp"
#include "runtime/profile.hpp"

namespace lazuli::ocl {

using Events = std::span<const Event>;

// Work-items in all, and in a group, along one to three axes. Without `local` the driver chooses.
struct Range {
  std::span<const std::size_t> global;
  std::span<const std::size_t> local;
};

// No function waits unless it says so. Each command starts after those before it, and after the
// events in `after`. The host's bytes must live until the command's event is complete.
class Queue {
 public:
  Queue(_cl_context* context, _cl_device_id* device);

  // The same queue, retained.
  [[nodiscard]] Queue duplicate() const;
  [[nodiscard]] _cl_command_queue* handle() const { return handle_.get(); }

  // An event takes time to make, so it is null unless it is wanted.
  Event launch(_cl_kernel* kernel, Range range, bool wants_event, Events after = {}) const;
  Event write(_cl_mem* memory, std::size_t offset, std::span<const std::byte> bytes,
              Events after = {}) const;
  Event read(_cl_mem* memory, std::size_t offset, std::span<std::byte> bytes,
             Events after = {}) const;
  void copy(_cl_mem* from, std::size_t from_offset, _cl_mem* to, std::size_t to_offset,
            std::size_t bytes) const;
  // Zeroes the first word, and returns the status.
  int clear_word(_cl_mem* memory) const;
  // A command that does nothing, and so only orders others.
  Event barrier(Events after = {}, bool wants_event = true) const;

  // Has the device start. Another queue may wait for an event only once its own has been flushed.
  void flush() const;
  // Waits for all commands.
  void finish() const;

 private:
  std::shared_ptr<_cl_command_queue> handle_;
};

// Both throw if the command failed.
void wait(const Event& event);
bool is_complete(const Event& event);
// Whether it is complete or has failed.
bool has_ended(const Event& event) noexcept;

// Waits, and gives the device's times: from the start of one command to the end of another. They
// are put on the host's clock by `enqueued`, when the first command was issued.
runtime::Interval interval(const Event& first, const Event& last,
                           runtime::Clock::time_point enqueued);

}  // namespace lazuli::ocl
