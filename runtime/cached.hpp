// The memory of what caches hold: plans, code and primitives.
#pragma once

#include <cstddef>

namespace lazuli::runtime {

// A base for those. Most of their memory lies inside libraries, so its size is an estimate.
class Cached {
 public:
  explicit Cached(std::size_t bytes);
  Cached(const Cached&) = delete;
  Cached& operator=(const Cached&) = delete;
  ~Cached();

  [[nodiscard]] std::size_t cached_bytes() const { return bytes_; }
  // Of all that are alive.
  static std::size_t total_bytes();

 private:
  std::size_t bytes_;
};

}  // namespace lazuli::runtime
