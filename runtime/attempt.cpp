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
  bool is_judged = false;        // That error has been counted, or let pass.
};

std::atomic<std::int64_t> failure_count = 0;
std::atomic<bool> has_exchanged = false;
constinit thread_local ThreadState state;

}  // namespace

Attempt::Attempt() : exceptions_(std::uncaught_exceptions()), exchanges_(state.exchanges) {
  ++state.depth;
  state.skipped_nothing = false;
  if (exceptions_ == 0) state.is_judged = false;
}

Attempt::Attempt(File use) : Attempt() { is_aside_ = use == File::Write || !has_exchanged; }

Attempt::Attempt(const ir::Graph& graph) : Attempt() { graph_ = &graph; }

Attempt::~Attempt() {
  const bool is_outermost = --state.depth == 0;
  if (std::uncaught_exceptions() == exceptions_) return;
  if (const std::int64_t done = state.exchanges - exchanges_; graph_ != nullptr && done > 0) {
    state.skipped_nothing =
        done == std::ranges::count_if(graph_->nodes, ir::is_collective, &ir::Node::op);
  }
  if (is_outermost && !is_aside_ && !state.skipped_nothing) ++failure_count;
  state.is_judged = is_outermost;
}

int Attempt::open_scope() {
  const int exceptions = std::uncaught_exceptions();
  if (exceptions == 0) state.is_judged = false;
  return exceptions;
}

void Attempt::end_scope(int exceptions) {
  if (std::uncaught_exceptions() <= exceptions || state.depth > 0 || state.is_judged) return;
  ++failure_count;
  state.is_judged = true;
}

void Attempt::count_exchange() {
  ++state.exchanges;
  has_exchanged = true;
}

std::int64_t Attempt::failures() { return failure_count; }

}  // namespace lazuli::runtime
