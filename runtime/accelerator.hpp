// A device with memory of its own, which runs commands in order while the host goes on. Because of
// that order, memory may be reused as soon as the last command that needs it has been issued.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime/pool.hpp"

namespace lazuli::runtime {

// Its pool holds handles, which mean nothing to the host. Where a pointer to an accelerator names
// a place, null is the host.
class Accelerator : public Pool {
 public:
  // The size to ask the pool for.
  [[nodiscard]] virtual std::size_t piece_size(std::size_t bytes) const = 0;
  // Throws OutOfMemory, with the limit that this request ran into.
  [[noreturn]] virtual void refuse(std::size_t bytes) const = 0;

  // Does not wait: `owner` keeps the bytes alive for as long as they are needed.
  virtual void write(void* memory, std::size_t offset, std::span<const std::byte> bytes,
                     std::shared_ptr<const void> owner) = 0;
  // Waits for all earlier commands.
  virtual void read(void* memory, std::size_t offset, std::span<std::byte> bytes) = 0;
  // The two ranges must not overlap.
  virtual void copy(void* from, std::size_t from_offset, void* to, std::size_t to_offset,
                    std::size_t bytes) = 0;

  // Has the device start on the commands so far.
  virtual void submit() = 0;
  // Waits for them.
  virtual void finish() = 0;
};

}  // namespace lazuli::runtime
