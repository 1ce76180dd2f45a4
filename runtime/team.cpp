#include "runtime/team.hpp"

#include <fcntl.h>
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "runtime/cpu_quota.hpp"

namespace lazuli::runtime {
namespace {

using Clock = Crowding::Clock;

constexpr std::chrono::milliseconds kWindow{10};
constexpr std::chrono::milliseconds kFirstPause{100};
constexpr int kMostDoublings = 5;
// The system's own threads take a core for a few milliseconds now and then, at times in two or
// three windows in a row. A pause would cost far more than they do.
constexpr int kStrikesToPause = 4;

struct Watch {
  Crowding crowding;
  Clock::duration busy{};  // In regions, since the last look.
  bool has_paused = false;
};
constinit thread_local Watch watch;
constinit std::atomic<int> runs = 0;

int share_of_cores(int wanted) {
  static const int cores = cpu_quota().value_or(omp_get_num_procs());
  const int others = runs.load(std::memory_order_relaxed);
  return others > 1 ? std::clamp(cores / others, 1, wanted) : wanted;
}

// How long this thread has been ready to run without a core, since it last asked. That is the
// second number of its schedstat. It must not throw or allocate, since it runs inside a region.
std::chrono::nanoseconds new_waiting() {
  thread_local std::int64_t before = 0;
  std::array<char, 96> text{};
  const int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const bool has_text = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  const char* second = has_text ? std::strchr(text.data(), ' ') : nullptr;
  const std::int64_t total = second != nullptr ? std::strtoll(second, nullptr, 10) : before;
  return std::chrono::nanoseconds(total - std::exchange(before, total));
}

int count_crowded(int threads, Clock::duration busy) {
  int crowded = 0;
#pragma omp parallel num_threads(threads) reduction(+ : crowded)
  crowded += new_waiting() > busy / 5 ? 1 : 0;
  return crowded;
}

}  // namespace

// Each retry that fails doubles the pause.
void Crowding::observe(int crowded, Clock::time_point now) {
  strikes_ = crowded > 0 ? std::min(strikes_ + 1, kMostDoublings + kStrikesToPause) : 0;
  if (strikes_ < kStrikesToPause) return;
  left_out_ = crowded;
  until_ = now + kFirstPause * (1 << (strikes_ - kStrikesToPause));
}

Running::Running(int threads) : counts_(threads > 1) {
  if (counts_) runs.fetch_add(1, std::memory_order_relaxed);
}

Running::~Running() {
  if (counts_) runs.fetch_sub(1, std::memory_order_relaxed);
}

Team::Team(int wanted) : wanted_(share_of_cores(wanted)), size_(wanted_) {
  if (wanted_ == 1) return;
  start_ = Clock::now();
  size_ = std::max(wanted_ - watch.crowding.left_out(start_), 1);
  // What threads waited during a pause says nothing about the whole team.
  if (std::exchange(watch.has_paused, size_ < wanted_) && size_ == wanted_)
    count_crowded(size_, {});
}

Team::~Team() {
  if (wanted_ == 1 || size_ < wanted_) return;
  watch.busy += Clock::now() - start_;
  if (watch.busy < kWindow) return;
  const int crowded = count_crowded(size_, std::exchange(watch.busy, {}));
  watch.crowding.observe(crowded, Clock::now());
}

}  // namespace lazuli::runtime
