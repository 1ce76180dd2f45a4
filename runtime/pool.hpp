// Raw memory. Large blocks are mapped on huge pages and reused, because the page faults of a fresh
// buffer cost several times the kernel that fills it.
#pragma once

#include <cstddef>

namespace lazuli::runtime {

inline constexpr std::size_t kBufferAlignment = 64;

// Uninitialised, aligned bytes that no scope counts.
class Block {
 public:
  Block() = default;
  // Throws OutOfMemory if the system refuses.
  explicit Block(std::size_t bytes);
  Block(Block&& other) noexcept;
  Block& operator=(Block other) noexcept;
  ~Block();

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  void* base_ = nullptr;
  std::size_t mapped_bytes_ = 0;  // 0 for a block from malloc.
  std::byte* data_ = nullptr;
};

std::size_t pooled_bytes();
void release_pooled_memory();

}  // namespace lazuli::runtime
