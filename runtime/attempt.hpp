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
  // One rank often works on a file alone, and goes on if that fails: it looks for a checkpoint
  // before the first collective, and saves some later. A later read is part of a step.
  enum class File : std::uint8_t { Read, Write };
  explicit Attempt(File use);
  // For the run of a plan: once it is past its last collective, an error skips none, and so does
  // not count.
  explicit Attempt(const ir::Graph& graph);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  // A ResourceScope that an exception ends is a step that has failed, whoever threw. The first
  // returns what the second takes.
  static int open_scope();
  static void end_scope(int exceptions);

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
