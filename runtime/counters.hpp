// The counters behind `lazuli::stats`.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace lazuli::runtime {

// Counts events of one kind, and the time that they take.
struct Counter {
  std::atomic<std::uint64_t> events{0};
  std::atomic<std::int64_t> nanoseconds{0};

  void add(std::uint64_t count = 1) { events.fetch_add(count, std::memory_order_relaxed); }
  [[nodiscard]] double seconds() const { return static_cast<double>(nanoseconds) * 1e-9; }
};

struct Counters {
  Counter launches;
  Counter compiles;
  Counter library_setups;
  Counter plans;
  Counter plan_hits;
};

inline constinit Counters counters;

// Counts one event that lasts as long as this object.
class TimedEvent {
 public:
  explicit TimedEvent(Counter& counter) : counter_(counter) {}
  TimedEvent(const TimedEvent&) = delete;
  TimedEvent& operator=(const TimedEvent&) = delete;
  ~TimedEvent() {
    counter_.add();
    counter_.nanoseconds += std::chrono::nanoseconds(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Counter& counter_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lazuli::runtime
