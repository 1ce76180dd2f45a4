// Bounds on the elements of a recorded array, for checking indices without looking at them.
#pragma once

#include <atomic>
#include <cstdint>

namespace lazuli::ir {

// Both ends are included, and the ends of int64 mean that there is no bound. NaN is left out.
struct Range {
  std::int64_t low = INT64_MIN;
  std::int64_t high = INT64_MAX;

  // Whether all of it is a valid index into an axis of this size.
  [[nodiscard]] bool indexes(std::int64_t extent) const { return low >= -extent && high < extent; }
};

// Each bound holds by itself, so any thread may read or set them at any time.
class KnownRange {
 public:
  [[nodiscard]] Range get() const {
    return {low_.load(std::memory_order_relaxed), high_.load(std::memory_order_relaxed)};
  }
  void set(Range range) {
    low_.store(range.low, std::memory_order_relaxed);
    high_.store(range.high, std::memory_order_relaxed);
  }

  // The elements of a buffer have been looked at, so looking again would tell nothing new.
  std::atomic<bool> is_measured{false};

 private:
  std::atomic<std::int64_t> low_{INT64_MIN};
  std::atomic<std::int64_t> high_{INT64_MAX};
};

}  // namespace lazuli::ir
