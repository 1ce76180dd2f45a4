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
constexpr int kLaterCutDepth = 128;

std::uint16_t line_hash(const Node& node, const NodeList& inputs) {
  std::size_t hash = boost::hash_value(std::pair(node.op, node.where.line()));
  for (const NodePtr& input : inputs) boost::hash_combine(hash, input->where.line());
  return hash % Chain::kNoLine;
}

Chain longest_chain(const NodeList& inputs) {
  Chain joined;
  for (const NodePtr& input : inputs) {
    if (input->is_evaluated()) continue;
    const Chain own = input->chain.load(std::memory_order_relaxed);
    joined.last_cut = std::min(joined.last_cut, own.last_cut);
    joined.depth = std::max(joined.depth, own.depth + 1);
    joined.line = std::min(joined.line, own.line);
  }
  return joined;
}

// A node keeps its depth when what lies below it is evaluated. This gives it the true one.
// Returns how many nodes there are.
std::size_t measure_again(const NodeList& roots) {
  const Capture capture(roots);
  std::vector<int> depths;
  for (const Capture::Entry& entry : capture.entries()) {
    int& depth = depths.emplace_back(0);
    for (const ir::ValueId input : capture.inputs_of(entry)) {
      if (!capture.entries()[input].is_buffer) depth = std::max(depth, depths[input] + 1);
    }
    const Chain old = entry.node->chain.load(std::memory_order_relaxed);
    entry.node->chain.store(
        {depth, depth < kWatchedDepth ? Chain::kNoLine : old.line, old.last_cut},
        std::memory_order_relaxed);
  }
  return depths.size();
}

// No state is larger than all that the work starts from. A temporary may be far larger.
std::size_t largest_state(const std::vector<NodePtr>& pending) {
  std::size_t bytes = std::size_t{64} << 10;
  const Capture capture(pending);
  for (const ir::ValueId id : capture.buffers)
    bytes = std::max(bytes, capture.entries()[id].node->bytes());
  return bytes;
}

// The loop's other states and its history, as far as memory allows, the latest first.
std::vector<NodePtr> with_rest_of_loop(std::vector<NodePtr> roots, std::size_t nodes) {
  std::vector<NodePtr> related = sharing_work(roots, pending_on_this_thread(4 * nodes));
  std::size_t state_bytes = std::max(largest_state(related), largest_state(roots));
  for (const NodePtr& root : roots) state_bytes = std::max(state_bytes, root->bytes());
  std::size_t room = std::min(kAlwaysStored + 8 * state_bytes, room_under_limits() / 4);
  for (const NodePtr& node : related | std::views::reverse) {
    if (node->bytes() > state_bytes || !is_storable(*node)) continue;
    if (node->bytes() > room) break;
    room -= node->bytes();
    roots.push_back(node);
  }
  return roots;
}

// Returns whether any was as deep as it seemed.
bool cut(const NodeList& inputs, int least_depth) {
  const std::size_t nodes = measure_again(inputs);
  std::vector<NodePtr> deep;
  for (const NodePtr& input : inputs) {
    if (input->is_evaluated() || !is_storable(*input) || std::ranges::count(deep, input) > 0 ||
        input->chain.load(std::memory_order_relaxed).depth < least_depth)
      continue;
    deep.push_back(input);
  }
  if (deep.empty()) return false;
  try {
    const runtime::Attempt attempt;
    const std::vector<NodePtr> all = with_rest_of_loop(deep, nodes);
    evaluate(all);
  } catch (const OutOfMemory&) {
    evaluate(deep);
  }
  return true;
}

}  // namespace

void extend_chains(Node& node, const NodeList& inputs, bool may_cut) {
  Chain chain = longest_chain(inputs);
  if (may_cut && chain.depth > kLaterCutDepth) {
    const std::uint16_t line = line_hash(node, inputs);
    const bool is_deep = chain.depth > kCutDepth;
    if ((is_deep || line == chain.last_cut) && !Deferral::postpones_evaluation() &&
        (line == chain.last_cut || line == chain.line || chain.depth > kMaxDepth)) {
      const bool has_cut = cut(inputs, line == chain.last_cut ? kLaterCutDepth : kCutDepth);
      chain = longest_chain(inputs);
      if (has_cut) chain.last_cut = line;
    }
  }
  if (chain.depth >= kWatchedDepth && chain.depth <= kCutDepth)
    chain.line = std::min(chain.line, line_hash(node, inputs));
  node.chain.store(chain, std::memory_order_relaxed);
}

}  // namespace lazuli::frontend
