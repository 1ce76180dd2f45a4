// Keeps freed memory for reuse, because fresh memory costs several times the kernel that fills it:
// in page faults on the host, and in calls to the driver on an accelerator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

namespace lazuli::runtime {

// Any thread may use one. A subclass says where the memory comes from.
class Pool {
 public:
  Pool();
  virtual ~Pool() = default;

  // Eight sizes to each doubling, so that a piece serves requests of nearly its size.
  static std::size_t size_class(std::size_t bytes);

  // Null if there is no room, even with the pool emptied. Before it asks for fresh memory, it
  // releases what it keeps beyond `most_kept`.
  void* take(std::size_t bytes, std::size_t most_kept = SIZE_MAX);
  // The smallest free piece of at least `bytes`, whose size it puts there. Null if there is none.
  void* take_any(std::size_t& bytes);
  void give_back(void* memory, std::size_t bytes);

  void release_all();
  std::size_t free_bytes();

 private:
  struct Piece {
    void* memory;
    std::size_t bytes;
  };

  // Both are called with the pool locked. `acquire` returns null if there is no room.
  virtual void* acquire(std::size_t bytes) = 0;
  virtual void release(void* memory, std::size_t bytes) = 0;

  void shrink_to(std::size_t bytes);

  std::mutex mutex_;
  std::vector<Piece> free_;  // Oldest first.
  std::size_t free_bytes_ = 0;
  std::size_t used_bytes_ = 0;
  std::size_t most_used_ = 0;
};

}  // namespace lazuli::runtime
