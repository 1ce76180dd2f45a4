// Counts the work of this process that has failed. A rank whose step fails skips the step's
// collectives, so the ranks compare their counts before each exchange.
#pragma once

#include <cstdint>

namespace lazuli::ir {
struct Graph;
}

#pragma GCC visibility push(default)  // For lazuli::onnx.
namespace lazuli::runtime {

// Work that is part of a step: an op, an evaluation, a trace, or a call of a compiled function, a
// Graph or a model. If an exception ends a thread's outermost attempt, that is one failure. So code
// that catches such errors and goes on must do so inside an attempt.
class Attempt {
 public:
  Attempt();
  // For work that one rank often does alone, and goes on without, such as loading a checkpoint.
  struct Aside {};
  explicit Attempt(Aside /*tag*/) : Attempt() { is_aside_ = true; }
  // For the run of a plan: once it is past its last collective, an error skips none, and so does
  // not count.
  explicit Attempt(const ir::Graph& graph);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  static void count_exchange();
  static std::int64_t failures();

 private:
  const ir::Graph* graph_ = nullptr;
  bool is_aside_ = false;
  int exceptions_;          // That were in flight at the start.
  std::int64_t exchanges_;  // That this thread had completed then.
};

}  // namespace lazuli::runtime
#pragma GCC visibility pop
