// Raw memory, of the host or of an accelerator. The host's large blocks lie on huge pages.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "ir/dims.hpp"
#include "runtime/accelerator.hpp"

namespace lazuli::runtime {

using Filler = std::function<void(std::span<std::byte>)>;

// What lasts for one run may take a pooled piece of any larger size. So runs of changing sizes
// touch no fresh pages.
enum class Lifetime : std::uint8_t { Any, OneRun };

// Uninitialised, aligned bytes that no scope counts.
class Block {
 public:
  Block() = default;
  // Throws OutOfMemory if there is no room. `most_pooled` is as for `Pool::take`.
  explicit Block(std::size_t bytes, Accelerator* place = nullptr,
                 std::size_t most_pooled = SIZE_MAX, Lifetime lifetime = Lifetime::Any);
  // Memory of the host that it does not free.
  static Block borrow(std::byte* data) {
    Block block;
    block.data_ = data;
    return block;
  }
  Block(Block&& other) noexcept;
  Block& operator=(Block other) noexcept;
  ~Block();

  [[nodiscard]] Accelerator* place() const { return place_; }
  [[nodiscard]] bool is_borrowed() const { return base_ == nullptr && place_ == nullptr; }
  // Only on the host.
  [[nodiscard]] std::byte* data() const { return data_; }
  // Only on an accelerator.
  [[nodiscard]] void* handle() const { return base_; }

  // These two work in either place. `fill` writes every byte that it is given.
  void write(std::size_t offset, std::size_t bytes, const Filler& fill) const;
  void read(std::size_t offset, std::span<std::byte> bytes) const;
  // Gives the system back the pages among the first bytes. They can be written again. Only on the
  // host.
  void discard(std::size_t bytes) const;

 private:
  Accelerator* place_ = nullptr;
  void* base_ = nullptr;
  std::size_t pooled_bytes_ = 0;  // 0 for a block from malloc.
  std::byte* data_ = nullptr;
};

Pool& host_pool();

}  // namespace lazuli::runtime
