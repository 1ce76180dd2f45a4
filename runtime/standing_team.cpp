#include "runtime/standing_team.hpp"

#include <immintrin.h>
#include <omp.h>

#include <exception>
#include <thread>
#include <utility>

#include "runtime/float_mode.hpp"
#include "runtime/team.hpp"

namespace lazuli::runtime {
namespace {

constinit thread_local StandingTeam* led_team = nullptr;

// After some tens of microseconds, it lets any thread run that wants this core.
void spin_until(const auto& is_over) {
  constexpr int kSpins = 2000;
  for (int spins = 0; !is_over(); spins = std::min(spins + 1, kSpins))
    spins < kSpins ? _mm_pause() : std::this_thread::yield();
}

}  // namespace

StandingTeam* StandingTeam::available() { return led_team; }

void StandingTeam::gather(int threads, const std::function<void()>& lead) {
  if (omp_in_parallel() != 0) return lead();
  const Team team(threads);
  if (team.size() == 1) return lead();
  StandingTeam standing(team.size());
  std::exception_ptr error;
#pragma omp parallel num_threads(team.size())
  if (const int worker = omp_get_thread_num(); worker > 0) {
    standing.serve(worker);
  } else {
    led_team = &standing;
    try {
      lead();
    } catch (...) {
      error = std::current_exception();
    }
    led_team = nullptr;
    for (Post& post : standing.posts_) post.state = State::Dismissed;
  }
  if (error) std::rethrow_exception(error);
}

void StandingTeam::serve(int worker) {
  const DefaultFloatMode mode;
  Post& post = posts_[worker];
  while (true) {
    State seen = State::Idle;
    spin_until([&] { return (seen = post.state.load(std::memory_order_relaxed)) != State::Idle; });
    if (seen == State::Dismissed) return;
    if (!post.state.compare_exchange_strong(seen, State::Working)) continue;
    (*post.job)(worker);
    post.state.store(State::Idle, std::memory_order_release);
  }
}

void StandingTeam::run(int workers, const Job& job) {
  led_team = nullptr;
  for (int i = 1; i < workers; ++i) {
    posts_[i].job = &job;
    posts_[i].state.store(State::Offered, std::memory_order_release);
  }
  job(0);
  for (int i = 1; i < workers; ++i) {
    std::atomic<State>& state = posts_[i].state;
    spin_until([&] {
      State seen = state.load(std::memory_order_acquire);
      return seen == State::Idle ||
             (seen == State::Offered && state.compare_exchange_strong(seen, State::Idle));
    });
  }
  led_team = this;
}

}  // namespace lazuli::runtime
