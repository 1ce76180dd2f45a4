// Counts the work of this process that has failed. A rank whose step fails skips the step's
// collectives, so the ranks compare their counts before each exchange.
#pragma once

#include <cstdint>

#include "ir/graph.hpp"

namespace lazuli::runtime {

// Work that is part of a step: an evaluation, an allocation, a trace, or a call of a compiled
// function or a Graph. If an exception ends a thread's outermost attempt, that is one failure. So
// code that catches such errors and goes on must do so inside an attempt.
class Attempt {
 public:
  Attempt();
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
  int exceptions_;          // That were in flight at the start.
  std::int64_t exchanges_;  // That this thread had completed then.
};

}  // namespace lazuli::runtime
