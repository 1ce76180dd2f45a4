// Threads that stay in one parallel region while a loop takes many short steps.
//
// To open and close a region costs a few microseconds, which is as much as a step of a recurrent
// layer. These threads watch a word in memory instead. No library may run among them, since it
// would find itself inside a region.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

namespace lazuli::runtime {

class StandingTeam {
 public:
  using Job = std::function<void(int worker)>;

  // Calls `lead` on this thread. Until it returns, `parallel_for` on this thread uses the team.
  static void gather(int threads, const std::function<void()>& lead);
  // The one that this thread leads, if it is not busy with a job.
  static StandingTeam* available();

  [[nodiscard]] int size() const { return static_cast<int>(posts_.size()); }
  // Runs the job as worker 0, and offers it to the others. One that has not taken it by the time
  // that it returns is left out, so worker 0 must be able to do all of it. It must not throw.
  void run(int workers, const Job& job);

 private:
  enum class State : std::uint8_t { Idle, Offered, Working, Dismissed };

  struct alignas(64) Post {
    std::atomic<State> state = State::Idle;
    const Job* job = nullptr;
  };

  explicit StandingTeam(int threads) : posts_(threads) {}
  void serve(int worker);

  std::vector<Post> posts_;
};

}  // namespace lazuli::runtime
