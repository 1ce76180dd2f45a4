#include "runtime/attempt.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include "ir/graph.hpp"

namespace lazuli::runtime {
namespace {

struct ThreadState {
  int depth = 0;
  std::int64_t exchanges = 0;
  bool skipped_nothing = false;  // Of the error that is in flight.
};

std::atomic<std::int64_t> failure_count = 0;
constinit thread_local ThreadState state;

}  // namespace

Attempt::Attempt() : exceptions_(std::uncaught_exceptions()), exchanges_(state.exchanges) {
  ++state.depth;
  state.skipped_nothing = false;
}

Attempt::Attempt(const ir::Graph& graph) : Attempt() { graph_ = &graph; }

Attempt::~Attempt() {
  const bool is_outermost = --state.depth == 0;
  if (std::uncaught_exceptions() == exceptions_) return;
  if (const std::int64_t done = state.exchanges - exchanges_; graph_ != nullptr && done > 0) {
    state.skipped_nothing =
        done == std::ranges::count_if(graph_->nodes, ir::is_collective, &ir::Node::op);
  }
  if (is_outermost && !is_aside_ && !state.skipped_nothing) ++failure_count;
}

void Attempt::count_exchange() { ++state.exchanges; }
std::int64_t Attempt::failures() { return failure_count; }

}  // namespace lazuli::runtime
