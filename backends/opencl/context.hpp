// An open device: its context, the backend's queue, its pool of buffers, and its compiled kernels.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "backends/opencl/queue.hpp"
#include "backends/opencl/traits.hpp"
#include "runtime/block.hpp"
#include "runtime/cache.hpp"

namespace lazuli::ocl {

struct CompiledKernel;
class Gates;

// It lives as long as the process.
class Context final : public runtime::Accelerator {
 public:
  Context(_cl_device_id* device, Traits traits);

  [[nodiscard]] _cl_context* handle() const { return handle_; }
  [[nodiscard]] _cl_device_id* device() const { return device_; }
  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] const Queue& queue() const { return queue_; }
  runtime::Cache<CompiledKernel>& kernels() { return kernels_; }

  // The first call builds their kernels.
  const Gates& gates();

  // Holds `owner`, which has this many bytes, until the command has ended. Null is allowed: the
  // process waits for all such commands when it exits.
  void keep_until(Event event, std::shared_ptr<const void> owner, std::size_t bytes);
  // Lets go of what ended commands held.
  void collect();
  // Waits for all commands, and ignores their faults.
  void drain() noexcept;

  [[nodiscard]] std::size_t piece_size(std::size_t bytes) const override;
  [[noreturn]] void refuse(std::size_t bytes) const override;
  void write(void* memory, std::size_t offset, std::span<const std::byte> bytes,
             std::shared_ptr<const void> owner) override;
  void read(void* memory, std::size_t offset, std::span<std::byte> bytes) override;
  void copy(void* from, std::size_t from_offset, void* to, std::size_t to_offset,
            std::size_t bytes) override;
  void submit() override;
  void finish() override;

 private:
  struct Transfer {
    Event event;
    std::shared_ptr<const void> owner;
    std::size_t bytes = 0;
  };

  void* acquire(std::size_t bytes) override;
  void release(void* memory, std::size_t bytes) override;

  _cl_device_id* device_;
  Traits traits_;
  _cl_context* handle_;
  Queue queue_;
  runtime::Cache<CompiledKernel> kernels_;
  std::atomic<std::size_t> allocated_{0};
  std::atomic<std::size_t> submissions_{0};

  std::mutex mutex_;
  std::deque<Transfer> transfers_;
  std::atomic<std::size_t> bytes_in_transfer_{0};
  Event milestone_;
  std::mutex gates_mutex_;
  std::shared_ptr<const Gates> gates_;
};

// Opens the device if need be.
Context& context(int device);

inline _cl_mem* memory_of(const runtime::Block& block) {
  return static_cast<_cl_mem*>(block.handle());
}

}  // namespace lazuli::ocl
