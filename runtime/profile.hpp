// Timed events, for whoever is recording them. While nobody is, an event costs one load.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lazuli::runtime {

using Clock = std::chrono::steady_clock;

struct Interval {
  Clock::time_point start;
  Clock::duration duration;
};

// When something ran. If an accelerator is still at it, asking waits.
using Timing = std::function<Interval()>;

inline Timing since(Clock::time_point start) {
  return [interval = Interval{start, Clock::now() - start}] { return interval; };
}

// The categories of events. The first three are named for a stage of compiling.
inline constexpr std::string_view kPassEvent = "pass";
inline constexpr std::string_view kCompileEvent = "compile";
inline constexpr std::string_view kLibraryEvent = "library";
inline constexpr std::string_view kKernelEvent = "kernel";
// A kernel inside a loop or a branch. Its time is part of that kernel's.
inline constexpr std::string_view kBodyEvent = "body";
// A function of the Python package that ran in NumPy.
inline constexpr std::string_view kNumPyEvent = "numpy";

struct Event {
  std::string_view category;
  std::string name;
  Timing timing;
  int thread = 0;
};

// The system's number for this thread.
int thread_number();

// Collects the events of every thread while it lives.
class Recording {
 public:
  // Later events are counted, and dropped.
  static constexpr std::size_t kMaxEvents = std::size_t{1} << 20;

  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  static bool any() { return count_.load(std::memory_order_relaxed) > 0; }
  static void add(std::string_view category, std::string_view name, const Timing& timing);

  [[nodiscard]] std::vector<Event> events() const;
  [[nodiscard]] std::size_t dropped() const { return dropped_; }
  [[nodiscard]] Clock::time_point start() const { return start_; }

 private:
  static inline std::atomic<int> count_{0};
  Clock::time_point start_ = Clock::now();
  std::vector<Event> events_;
  std::atomic<std::size_t> dropped_{0};
};

}  // namespace lazuli::runtime
