#include "runtime/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <span>
#include <thread>
#include <vector>

#include "runtime/cpu_quota.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/standing_team.hpp"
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
  std::int64_t start = 0;
  std::int64_t end = 0;
};

// In which order a worker goes through its share. Outside a loop, nothing is known of the caches.
enum class Way : std::uint8_t { Any, Forward, Backward };

// One call of `run_in_parallel`. Any one worker could do all of it.
class SharedRanges {
 public:
  SharedRanges(std::int64_t count, int workers, const RangeBody& body, std::int64_t grain,
               Way way = Way::Any)
      : body_(body),
        way_(way),
        grain_(grain),
        most_(std::max(count / (workers * kRangesPerWorker), grain)),
        shares_(workers > std::ssize(few_) ? std::span(many_ = std::vector<Share>(workers))
                                           : std::span<Share>(few_).first(workers)) {
    for (int i = 0; i < workers; ++i) {
      shares_[i].start = count * i / workers;
      shares_[i].next.store(shares_[i].start, std::memory_order_relaxed);
      shares_[i].end = count * (i + 1) / workers;
    }
  }

  void operator()(int worker) {
    try {
      for (std::size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(worker + i) % shares_.size()];
        // In a loop, the rest of a share that is well under way lies in its owner's cache.
        if (way_ != Way::Any && 2 * share.next >= share.start + share.end) continue;
        while (!failed_.test()) {
          const auto [begin, end] = share.take(most_, grain_);
          if (begin == end) break;
          const std::int64_t mirror = share.start + share.end;
          way_ == Way::Backward ? body_(mirror - end, mirror - begin, worker)
                                : body_(begin, end, worker);
        }
      }
    } catch (...) {
      if (!failed_.test_and_set()) error_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::array<Share, 4> few_;
  std::vector<Share> many_;
  const RangeBody& body_;
  Way way_;
  std::int64_t grain_;
  std::int64_t most_;
  std::span<Share> shares_;
  std::atomic_flag failed_;
  std::exception_ptr error_;
};

constinit thread_local std::uint64_t jobs_shared = 0;
constinit thread_local Way last_way = Way::Forward;
constinit thread_local bool is_in_job = false;  // Then the other threads have work already.

// In a loop, each job starts with what the last one has left in the cache.
Way turn(bool has_several_ranges) {
  return last_way = has_several_ranges && last_way == Way::Forward ? Way::Backward : Way::Forward;
}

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
  const auto wanted = static_cast<int>(std::min<std::int64_t>(threads, count));
  ++jobs_shared;
  if (StandingTeam* standing = StandingTeam::available()) {
    const int workers = std::min(wanted, standing->size());
    SharedRanges ranges(count, workers, body, grain, turn(count > workers * grain));
    standing->run(workers, std::ref(ranges));
    return ranges.rethrow();
  }
  if (is_in_job) {
    SharedRanges ranges(count, 1, body, grain, turn(count > grain));
    ranges(0);
    return ranges.rethrow();
  }
  prepare_for_fork();
  const Team team(wanted);
  SharedRanges ranges(count, team.size(), body, grain);
#pragma omp parallel num_threads(team.size())
  {
    const DefaultFloatMode mode;
    is_in_job = team.size() > 1;
    ranges(omp_get_thread_num());
    is_in_job = false;
  }
  ranges.rethrow();
}

std::uint64_t parallel_jobs() { return jobs_shared; }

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
