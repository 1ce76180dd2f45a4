#include "runtime/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <thread>
#include <vector>

#include "runtime/cpu_quota.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/team.hpp"

namespace lazuli::runtime {
namespace {

// Waking a thread costs about a microsecond when it spins, and far more when it sleeps.
constexpr double kCyclesPerThread = 16000;
constexpr std::int64_t kRangesPerWorker = 16;

// A child process would wait for ever for threads that only its parent has. So the team is
// dissolved before a fork, and both sides start a new one when they next need it.
void prepare_for_fork() {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

struct alignas(64) Share {
  // Empty when nothing is left. Towards the end the ranges shrink, so that all workers finish at
  // about the same time.
  std::pair<std::int64_t, std::int64_t> take(std::int64_t most, std::int64_t grain) {
    std::int64_t begin = next.load(), stop = 0;
    do {
      if (begin == end) return {end, end};
      stop = begin + std::clamp<std::int64_t>((end - begin) / 2, 1, most);
      if (stop % grain < stop - begin) stop -= stop % grain;
    } while (!next.compare_exchange_weak(begin, stop));
    return {begin, stop};
  }

  std::atomic<std::int64_t> next;
  std::int64_t end = 0;
};

}  // namespace

int default_thread_count() {
  const std::optional<int> quota = std::getenv("OMP_NUM_THREADS") ? std::nullopt : cpu_quota();
  return std::min({omp_get_max_threads(), quota.value_or(kMaxThreads), kMaxThreads});
}

int granted_threads(int wanted) {
  if (omp_in_parallel() != 0 || omp_get_max_active_levels() == 0) return 1;
  return std::min(wanted, omp_get_thread_limit());
}

int threads_for(double cycles, int available) {
  return static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, available));
}

void run_in_parallel(std::int64_t count, int threads, const RangeBody& body, std::int64_t grain) {
  prepare_for_fork();
  const Team team(static_cast<int>(std::min<std::int64_t>(threads, count)));
  const int workers = team.size();
  const std::int64_t most = std::max(count / (workers * kRangesPerWorker), grain);
  std::vector<Share> shares(workers);
  for (int i = 0; i < workers; ++i) {
    shares[i].next = count * i / workers;
    shares[i].end = count * (i + 1) / workers;
  }
  std::atomic_flag failed;
  std::exception_ptr error;
#pragma omp parallel num_threads(workers)
  try {
    const DefaultFloatMode mode;
    const int worker = omp_get_thread_num();
    for (int i = 0; i < workers; ++i) {
      Share& share = shares[(worker + i) % workers];
      while (!failed.test()) {
        const auto [begin, end] = share.take(most, grain);
        if (begin == end) break;
        body(begin, end, worker);
      }
    }
  } catch (...) {
    if (!failed.test_and_set()) error = std::current_exception();
  }
  if (error) std::rethrow_exception(error);
}

void parallel_in_order(std::int64_t count, int threads, const OrderedBody& body) {
  std::atomic<std::int64_t> next = 0, done = 0;
  std::atomic<bool> failed = false;
  parallel_for_each(threads, threads, [&](std::int64_t /*share*/, int worker) {
    for (std::int64_t item = next++; item < count; item = next++) {
      const auto wait = [&] {
        while (done != item && !failed) std::this_thread::yield();
        return !failed;
      };
      try {
        body(item, worker, wait);
      } catch (...) {
        failed = true;
        throw;
      }
      if (!wait()) return;
      ++done;
    }
  });
}

LibraryThreads::LibraryThreads(int threads)
    : before_(omp_get_max_threads()),
      levels_(omp_get_max_active_levels()),
      dynamic_(omp_get_dynamic()) {
  prepare_for_fork();
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  if (threads == 1) omp_set_max_active_levels(0);  // Some of oneDNN's kernels name their own count.
}

LibraryThreads::~LibraryThreads() {
  omp_set_dynamic(dynamic_);
  omp_set_num_threads(before_);
  omp_set_max_active_levels(levels_);
}

}  // namespace lazuli::runtime
