#include "frontend/lazy/chains.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <ranges>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/deferral.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/ledger.hpp"
#include "frontend/lazy/pressure.hpp"
#include "lazuli/error.hpp"
#include "runtime/attempt.hpp"

namespace lazuli::frontend {
namespace {

// A chain notes its lines from the first depth on, and waits for the least from the second.
constexpr int kWatchedDepth = 1024, kCutDepth = 2048, kMaxDepth = 3072;
// A shallower array is cheap to leave pending, and there may be very many.
constexpr int kLeastTakenDepth = 8;

std::uint32_t line_hash(const Node& node, const NodeList& inputs) {
  std::size_t hash = boost::hash_value(std::pair(node.op, node.where.line()));
  for (const NodePtr& input : inputs) boost::hash_combine(hash, input->where.line());
  return static_cast<std::uint32_t>(hash);
}

Chain longest_chain(const NodeList& inputs) {
  Chain joined;
  for (const NodePtr& input : inputs) {
    if (input->is_evaluated()) continue;
    const Chain own = input->chain.load(std::memory_order_relaxed);
    joined = {std::max(joined.depth, own.depth + 1), std::min(joined.line, own.line)};
  }
  return joined;
}

// A node keeps its depth when what lies below it is evaluated. This gives it the true one.
void measure_again(const Capture& capture) {
  std::vector<int> depths;
  for (const Capture::Entry& entry : capture.entries()) {
    int& depth = depths.emplace_back(0);
    for (const ir::ValueId input : capture.inputs_of(entry)) {
      if (!capture.entries()[input].is_buffer) depth = std::max(depth, depths[input] + 1);
    }
    const Chain old = entry.node->chain.load(std::memory_order_relaxed);
    entry.node->chain.store({depth, depth < kWatchedDepth ? Chain().line : old.line},
                            std::memory_order_relaxed);
  }
}

// The loop's other states and its history, as far as memory allows, the latest first. A temporary
// of the step may be far larger than any state, and should stay fused.
std::vector<NodePtr> with_rest_of_loop(std::vector<NodePtr> roots, std::size_t state_bytes) {
  std::vector<NodePtr> others = pending_on_this_thread();
  std::erase_if(others, [&](const NodePtr& node) {
    return node->chain.load(std::memory_order_relaxed).depth < kLeastTakenDepth ||
           node->bytes() > state_bytes || !is_storable(*node);
  });
  const std::vector<NodePtr> related = sharing_work(roots, others);
  std::size_t room = std::min(kAlwaysStored + 8 * state_bytes, room_under_limits() / 4);
  for (const NodePtr& node : related | std::views::reverse) {
    if (node->bytes() > room) break;
    room -= node->bytes();
    roots.push_back(node);
  }
  return roots;
}

void cut(const NodeList& inputs) {
  constexpr std::size_t kSmallState = std::size_t{64} << 10;
  std::size_t state_bytes = kSmallState;
  {
    const Capture capture(inputs);
    measure_again(capture);
    for (const ir::ValueId id : capture.buffers)
      state_bytes = std::max(state_bytes, capture.entries()[id].node->bytes());
  }
  std::vector<NodePtr> deep;
  for (const NodePtr& input : inputs) {
    if (input->is_evaluated() || !is_storable(*input) || std::ranges::count(deep, input) > 0 ||
        input->chain.load(std::memory_order_relaxed).depth < kCutDepth)
      continue;
    deep.push_back(input);
    state_bytes = std::max(state_bytes, input->bytes());
  }
  if (deep.empty()) return;
  try {
    const runtime::Attempt attempt;
    evaluate(with_rest_of_loop(deep, state_bytes));
  } catch (const OutOfMemory&) {
    evaluate(deep);
  }
}

}  // namespace

void extend_chains(Node& node, const NodeList& inputs, bool may_cut) {
  Chain chain = longest_chain(inputs);
  if (may_cut && chain.depth > kCutDepth && !Deferral::postpones_evaluation() &&
      (chain.depth > kMaxDepth || line_hash(node, inputs) == chain.line)) {
    cut(inputs);
    chain = longest_chain(inputs);
  }
  if (chain.depth >= kWatchedDepth && chain.depth <= kCutDepth)
    chain.line = std::min(chain.line, line_hash(node, inputs));
  node.chain.store(chain, std::memory_order_relaxed);
}

}  // namespace lazuli::frontend
