// The one way to use several threads. It runs on OpenMP, as oneDNN does, so they share one team.
#pragma once

#include <cstdint>
#include <functional>

namespace lazuli::runtime {

inline constexpr int kMaxThreads = 1024;

// OMP_NUM_THREADS, or else as many as the affinity mask and a container's quota allow.
int default_thread_count();

// How many of them OpenMP would give this thread: one inside a parallel region of the program's,
// or if that has turned regions off. oneDNN computes wrongly with fewer than it planned for.
int granted_threads(int wanted);

// How many of `available` threads are worth waking for about this many cycles of work.
int threads_for(double cycles, int available);

// Calls body(begin, end, worker) on ranges that cover [0, count), where worker < threads. Each
// worker has a contiguous share, and takes from the others' when its own is done. The first
// exception ends the work, and is thrown here. Ranges hold whole multiples of `grain`, except near
// the end of a share.
using RangeBody = std::function<void(std::int64_t begin, std::int64_t end, int worker)>;
void run_in_parallel(std::int64_t count, int threads, const RangeBody& body, std::int64_t grain);

// How often this thread has called that.
std::uint64_t parallel_jobs();

template <class Body>
void parallel_for(std::int64_t count, int threads, const Body& body, std::int64_t grain = 1) {
  if (threads > 1 && count > 1) {
    run_in_parallel(count, threads, std::cref(body), grain);
  } else {
    body(0, count, 0);
  }
}

// The same, with calls of body(item, worker).
template <class Body>
void parallel_for_each(std::int64_t count, int threads, const Body& body) {
  parallel_for(count, threads, [&](std::int64_t begin, std::int64_t end, int worker) {
    for (std::int64_t item = begin; item < end; ++item) body(item, worker);
  });
}

// Hands out the items in order. The `wait` in body(item, worker, wait) returns once all earlier
// items are done, or with false if one of them has failed.
using OrderedBody =
    std::function<void(std::int64_t item, int worker, const std::function<bool()>& wait)>;
void parallel_in_order(std::int64_t count, int threads, const OrderedBody& body);

// While it lives, a library that this thread calls uses this many OpenMP threads.
class LibraryThreads {
 public:
  explicit LibraryThreads(int threads);
  LibraryThreads(const LibraryThreads&) = delete;
  LibraryThreads& operator=(const LibraryThreads&) = delete;
  ~LibraryThreads();

 private:
  int before_;
  int levels_;
  int dynamic_;
};

}  // namespace lazuli::runtime
