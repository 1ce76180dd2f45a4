// Evicted entries leave holes in the heap, which the C library keeps resident. It seldom fills
// those of oneDNN's large aligned blocks again, so a busy cache would take twice its bound. The
// holes are therefore given back to the system from time to time.
#include "runtime/cached.hpp"

#include <malloc.h>

#include <atomic>
#include <ctime>

#include "runtime/profile.hpp"

namespace lazuli::runtime {
namespace {

constexpr std::size_t kBytesBetweenTrims = std::size_t{16} << 20;
// Trimming walks the whole process's heap, which may be large. It gets a twentieth of the time.
constexpr int kRestAfterTrim = 20;

constinit std::atomic<std::size_t> total = 0;
constinit std::atomic<std::size_t> freed_since_trim = 0;
constinit std::atomic<Clock::time_point> next_trim{};

// A thread may lose its core in the middle, so the wall clock would overstate a trim's cost.
std::chrono::nanoseconds time_on_core() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void trim_if_due(std::size_t freed) {
  if (freed_since_trim.fetch_add(freed) + freed < kBytesBetweenTrims) return;
  const Clock::time_point start = Clock::now();
  if (start < next_trim.load() || freed_since_trim.exchange(0) < kBytesBetweenTrims) return;
  const std::chrono::nanoseconds before = time_on_core();
  malloc_trim(0);
  next_trim = start + kRestAfterTrim * (time_on_core() - before);
}

}  // namespace

Cached::Cached(std::size_t bytes) : bytes_(bytes) { total += bytes; }

Cached::~Cached() {
  total -= bytes_;
  trim_if_due(bytes_);
}

std::size_t Cached::total_bytes() { return total; }

}  // namespace lazuli::runtime
