// The counters behind `lazuli::stats`.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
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
  std::atomic<std::size_t> cached_bytes{0};
};

inline constinit Counters counters;

// A base for what caches hold: plans, code and primitives. Most of their memory lies inside
// libraries, so its size is an estimate.
class Cached {
 public:
  explicit Cached(std::size_t bytes) : bytes_(bytes) { counters.cached_bytes += bytes; }
  Cached(const Cached&) = delete;
  Cached& operator=(const Cached&) = delete;
  ~Cached() { counters.cached_bytes -= bytes_; }

  [[nodiscard]] std::size_t cached_bytes() const { return bytes_; }

 private:
  std::size_t bytes_;
};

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
