// The counters behind `lazuli::stats`.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "runtime/profile.hpp"

namespace lazuli::runtime {

// Counts events of one kind, and the time that they take.
struct Counter {
  std::atomic<std::uint64_t> events{0};
  std::atomic<std::int64_t> nanoseconds{0};

  void add(std::uint64_t count = 1) { events.fetch_add(count, std::memory_order_relaxed); }
  void add_time(Clock::time_point start) {
    nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  }
  [[nodiscard]] double seconds() const { return static_cast<double>(nanoseconds) * 1e-9; }
};

struct Counters {
  Counter launches;
  Counter compiles;
  Counter library_setups;
  Counter plans;
  Counter plan_hits;
  Counter waits;  // Of the host, for all that an accelerator has been given.
};

inline constinit Counters counters;

// Counts one event that lasts as long as this object, and gives it to any profiler.
class TimedEvent {
 public:
  TimedEvent(Counter& counter, std::string_view category, std::string_view name)
      : counter_(counter), category_(category), name_(name) {}
  TimedEvent(const TimedEvent&) = delete;
  TimedEvent& operator=(const TimedEvent&) = delete;
  ~TimedEvent() {
    counter_.add();
    counter_.add_time(start_);
    Recording::add(category_, name_, since(start_));
  }

 private:
  Counter& counter_;
  std::string_view category_;
  std::string_view name_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lazuli::runtime
