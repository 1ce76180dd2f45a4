#include "frontend/lazy/pressure.hpp"

#include <algorithm>
#include <atomic>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <utility>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/ledger.hpp"
#include "lazuli/error.hpp"
#include "runtime/attempt.hpp"

namespace lazuli::frontend {
namespace {

// Early evaluation needs some memory itself, so it starts before a limit is reached.
constexpr double kPressure = 0.75;
// Without a limit: the growth that starts a search, and the gain that is worth cutting fused work.
constexpr std::size_t kGrowth = std::size_t{32} << 20;
constexpr std::int64_t kWorthwhile = std::int64_t{16} << 20;
// A search walks all pending nodes, so with many of them the growth must be larger.
constexpr std::size_t kGrowthPerNode = 1024;
// A value sums up a buffer if it is at least this many times smaller.
constexpr std::size_t kSummaryRatio = 16;

// Arrays that share work, or buffers that only they hold.
struct Group {
  NodeList roots;
  std::int64_t gain = 0;  // The bytes that evaluating them frees, less those of their results.
};

// Those that would gain.
std::vector<Group> find_groups(const std::vector<NodePtr>& roots) {
  const Capture capture(roots);
  const auto& entries = capture.entries();
  std::vector<std::int64_t> freed(entries.size());
  const std::vector<runtime::Binding> bindings = buffers_after_evaluation(capture);
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (bindings[i].donated)
      freed[capture.buffers[i]] = static_cast<std::int64_t>(bindings[i].storage->freed_bytes());
  }
  boost::disjoint_sets_with_storage<> sets(entries.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    for (const std::size_t input : capture.inputs_of(entries[id])) {
      if (entries[input].edge_count > 0 || freed[input] > 0) sets.union_set(id, input);
    }
  }
  std::map<std::size_t, Group> by_set;
  for (const std::size_t id : capture.buffers) by_set[sets.find_set(id)].gain += freed[id];
  for (std::size_t i = 0; i < roots.size(); ++i) {
    Group& group = by_set[sets.find_set(static_cast<std::size_t>(capture.outputs[i]))];
    group.gain -= static_cast<std::int64_t>(roots[i]->bytes());
    group.roots.push_back(roots[i]);
  }
  std::vector<Group> groups;
  for (auto& [set, group] : by_set) {
    if (group.gain > 0) groups.push_back(std::move(group));
  }
  return groups;
}

// Evaluates the groups that free memory, if they free this much in all. Returns whether they do.
bool evaluate_gainful(std::vector<NodePtr> roots, std::int64_t least_gain) {
  const std::vector<Group> groups = find_groups(roots);
  roots.clear();
  std::int64_t total = 0;
  for (const Group& group : groups) total += group.gain;
  if (total < least_gain) return false;
  const runtime::Attempt attempt;  // So that the errors which are caught here fail no step.
  for (const Group& group : groups) {
    try {
      evaluate_as_it_is(group.roots);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Nobody asked for these arrays. They stay pending, and whoever reads them gets the error.
    }
  }
  return true;
}

// Two places at which pending work can be cut, so that what lies below is freed.
struct Cuts {
  explicit Cuts(const std::vector<NodePtr>& pending) {
    const Capture capture(pending);
    const auto& entries = capture.entries();
    nodes_walked = entries.size();
    std::vector<std::size_t> largest_below(entries.size());
    std::vector<char> is_summary(entries.size()), is_last(entries.size()), is_array(entries.size());
    for (std::size_t id = 0; id < entries.size(); ++id) {
      const Node& node = *entries[id].node;
      const auto inputs = capture.inputs_of(entries[id]);
      if (entries[id].is_buffer) largest_below[id] = node.bytes();
      for (const std::size_t input : inputs)
        largest_below[id] = std::max(largest_below[id], largest_below[input]);
      is_summary[id] =
          static_cast<char>(!inputs.empty() && node.bytes() <= largest_below[id] / kSummaryRatio &&
                            is_storable(node));
      if (is_summary[id] != 0) continue;
      for (const std::size_t input : inputs) is_last[input] = 1;
    }
    for (ir::ValueId id : capture.outputs) {
      is_last[id] = 1;
      while (!entries[id].is_buffer && entries[id].node->op == ir::Op::Broadcast)
        id = capture.inputs_of(entries[id])[0];
      is_array[id] =
          static_cast<char>(entries[id].edge_count > 0 && is_storable(*entries[id].node));
    }
    for (std::size_t id = 0; id < entries.size(); ++id) {
      if (is_array[id] != 0) arrays.push_back(*entries[id].owner);
      if (is_summary[id] != 0 && is_last[id] != 0) summaries.push_back(*entries[id].owner);
    }
  }

  std::vector<NodePtr> arrays;     // The arrays themselves, or what they broadcast.
  std::vector<NodePtr> summaries;  // Small values, which may lie below large arrays.
  std::size_t nodes_walked = 0;
};

// Returns the growth after which another such search is worth its time.
std::size_t search(std::vector<NodePtr> pending, std::int64_t least_gain) {
  constexpr std::size_t kAfterFailure = 8;
  Cuts cuts(pending);
  pending.clear();
  // A reference to a node would pass for a user's, and so keep the buffers below it.
  const std::vector<std::weak_ptr<Node>> later(cuts.summaries.begin(), cuts.summaries.end());
  cuts.summaries.clear();
  bool has_gained = evaluate_gainful(std::move(cuts.arrays), least_gain);
  for (const std::weak_ptr<Node>& weak : later) {
    NodePtr node = weak.lock();
    if (node && !node->is_evaluated()) pending.push_back(std::move(node));
  }
  has_gained = evaluate_gainful(std::move(pending), least_gain) || has_gained;
  return std::max(kGrowth, kGrowthPerNode * cuts.nodes_walked * (has_gained ? 1 : kAfterFailure));
}

// How far buffers have grown from their lowest point since the last search.
class Watermark {
 public:
  // True once each time that they have grown enough.
  bool has_risen() {
    const std::size_t held = runtime::Storage::held_bytes();
    const std::size_t before = least_.load(std::memory_order_relaxed);
    const std::size_t least = std::min(before, held);
    const bool has = held - least >= growth_.load(std::memory_order_relaxed);
    if (has || least != before) least_.store(has ? held : least, std::memory_order_relaxed);
    return has;
  }
  void restart(std::size_t growth) {
    least_ = runtime::Storage::held_bytes();
    growth_ = growth;
  }

 private:
  std::atomic<std::size_t> least_ = SIZE_MAX;
  std::atomic<std::size_t> growth_ = kGrowth;
};

constinit thread_local Watermark own_mark;
constinit Watermark shared_mark;

}  // namespace

void free_pinned_memory() {
  if (own_mark.has_risen()) own_mark.restart(search(pending_on_this_thread(), kWorthwhile));

  // Arrays of several threads may pin a buffer together. A search among them all has to wait for
  // their evaluations, so it is rarer. Their results must not use up this thread's limit.
  const runtime::Scope* scope = runtime::Scope::innermost();
  if ((scope != nullptr && scope->account()->has_limit()) || !shared_mark.has_risen()) return;
  const std::size_t growth = search(pending_on_all_threads(), kWorthwhile);
  shared_mark.restart(std::max(growth + growth / 2, runtime::Storage::held_bytes() / 4));
}

std::vector<NodePtr> sharing_work(std::span<const NodePtr> roots, std::span<const NodePtr> others) {
  std::vector<NodePtr> all(roots.begin(), roots.end());
  for (const NodePtr& node : others) {
    if (node->device == roots[0]->device && node->trace == kNoTrace &&
        std::ranges::find(roots, node) == roots.end())
      all.push_back(node);
  }
  const Capture capture(all);
  const auto& entries = capture.entries();
  const std::span outputs(capture.outputs);
  const std::size_t last_of_roots = std::ranges::max(outputs.first(roots.size()));
  std::vector<char> shares_work(entries.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    shares_work[id] = static_cast<char>(std::ranges::any_of(
        capture.inputs_of(entries[id]),
        [&](std::size_t input) { return id <= last_of_roots || shares_work[input] != 0; }));
  }
  std::vector<NodePtr> chosen;
  for (std::size_t i = roots.size(); i < all.size(); ++i) {
    if (shares_work[outputs[i]] != 0) chosen.push_back(all[i]);
  }
  return chosen;
}

std::vector<NodePtr> with_small_dependents(std::span<const NodePtr> roots, std::size_t most_bytes) {
  std::vector<NodePtr> small = pending_on_this_thread();
  std::erase_if(small, [&](const NodePtr& node) { return node->bytes() > most_bytes; });
  std::vector<NodePtr> all = sharing_work(roots, small);
  all.insert(all.begin(), roots.begin(), roots.end());
  return all;
}

std::size_t room_under_limits() {
  const runtime::Scope* scope = runtime::Scope::innermost();
  return scope != nullptr ? scope->account()->room() : SIZE_MAX;
}

bool is_near_limit(std::size_t bytes) {
  const runtime::Scope* scope = runtime::Scope::innermost();
  return scope != nullptr && scope->account()->would_exceed(bytes, kPressure);
}

void make_room(std::size_t bytes) {
  if (!is_near_limit(bytes)) return;
  runtime::Scope& scope = *runtime::Scope::innermost();
  // The search is repeated only once the room has shrunk.
  const std::size_t room = room_under_limits();
  if (bytes <= room && room - bytes > scope.room_after_search / 4 * 3) return;
  std::vector<NodePtr> pending;
  for (const auto& member : scope.members_so_far()) {
    if (const auto* handle = dynamic_cast<const detail::Handle*>(member.get()))
      add_pending_forms(*handle, pending);
  }
  search(std::move(pending), 0);
  scope.room_after_search = room_under_limits();
}

}  // namespace lazuli::frontend
