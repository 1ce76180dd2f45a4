#include "frontend/pressure.hpp"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "frontend/capture.hpp"
#include "frontend/evaluate.hpp"
#include "lazuli/error.hpp"
#include "runtime/attempt.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

// Early evaluation needs some memory itself, so it starts before a limit is reached.
constexpr double kPressure = 0.75;
// Without a limit: the growth that starts a search, and the gain that is worth cutting fused work.
constexpr std::size_t kGrowth = std::size_t{32} << 20;
constexpr std::int64_t kWorthwhile = std::int64_t{16} << 20;
// A search walks all pending nodes, so with many of them the growth must be larger.
constexpr std::size_t kGrowthPerNode = 1024;

// Arrays that share work, or buffers that only they hold.
struct Group {
  NodeList roots;
  std::int64_t gain = 0;  // The bytes that evaluating them frees, less those of their results.
};

class Search {
 public:
  // Returns whether it has any pending work.
  bool add(const detail::Handle& handle) {
    bool is_pending = false;
    for (const NodePtr& node : {handle.node(), handle.wide()}) {
      if (!node || node->is_evaluated() || node->is_symbolic()) continue;
      is_pending = true;
      if (is_storable(*node) && seen_.insert(node.get()).second) roots_.push_back(node);
    }
    return is_pending;
  }

  // Evaluates the groups that free memory, if they free this much in all.
  void evaluate_gainful(std::int64_t least_gain) {
    std::vector<Group> groups = find_groups();
    roots_.clear();
    std::int64_t total = 0;
    for (const Group& group : groups) total += group.gain;
    if (total < least_gain) return;
    const runtime::Attempt attempt;  // So that the errors which are caught here fail no step.
    for (const Group& group : groups) {
      try {
        evaluate_as_it_is(group.roots);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
        // Nobody asked for these arrays. They stay pending, and whoever reads them gets the error.
      }
    }
  }

  [[nodiscard]] std::size_t nodes_walked() const { return nodes_walked_; }

 private:
  std::vector<Group> find_groups() {
    const Capture capture(roots_);
    const auto& entries = capture.entries();
    nodes_walked_ = entries.size();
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
    for (std::size_t i = 0; i < roots_.size(); ++i) {
      Group& group = by_set[sets.find_set(static_cast<std::size_t>(capture.outputs[i]))];
      group.gain -= static_cast<std::int64_t>(roots_[i]->bytes());
      group.roots.push_back(roots_[i]);
    }
    std::vector<Group> groups;
    for (auto& [set, group] : by_set) {
      if (group.gain > 0) groups.push_back(std::move(group));
    }
    return groups;
  }

  std::unordered_set<const Node*> seen_;
  std::vector<NodePtr> roots_;
  std::size_t nodes_walked_ = 0;
};

// The pending arrays of one thread.
struct Ledger {
  std::vector<std::weak_ptr<detail::Handle>> handles;
  std::size_t least_held = SIZE_MAX;  // Since the last search.
  std::size_t growth = kGrowth;
  Ledger* next_spare = nullptr;
};

// Arrays outlive the thread that made them, so its ledger passes to the next thread that starts.
struct Spares {
  std::mutex mutex;
  Ledger* first = nullptr;
};

Spares& spares() {
  static runtime::Immortal<Spares> instance;
  return instance.value;
}

// Plain values, which still work while the thread exits.
constinit thread_local Ledger* own_ledger = nullptr;
constinit thread_local bool has_ended = false;

struct LedgerLease {
  LedgerLease() {
    const std::scoped_lock lock(spares().mutex);
    Ledger*& first = spares().first;
    own_ledger = first != nullptr ? std::exchange(first, first->next_spare) : new Ledger;
  }
  LedgerLease(const LedgerLease&) = delete;
  LedgerLease& operator=(const LedgerLease&) = delete;
  ~LedgerLease() {
    const std::scoped_lock lock(spares().mutex);
    own_ledger->next_spare = std::exchange(spares().first, own_ledger);
    own_ledger = nullptr;
    has_ended = true;
  }
};

// Null while the thread exits.
Ledger* ledger() {
  if (own_ledger == nullptr && !has_ended) thread_local const LedgerLease lease;
  return own_ledger;
}

}  // namespace

void note_pending(const std::shared_ptr<detail::Handle>& handle) {
  Ledger* own = ledger();
  if (own == nullptr) return;
  auto& handles = own->handles;
  while (!handles.empty() && handles.back().expired()) handles.pop_back();
  if (handles.size() == handles.capacity()) {
    std::erase_if(handles, [](const auto& old) { return old.expired(); });
    handles.reserve(2 * handles.size() + 8);
  }
  handles.push_back(handle);
}

void free_pinned_memory() {
  Ledger* own = ledger();
  if (own == nullptr) return;
  const std::size_t held = runtime::Storage::held_bytes();
  own->least_held = std::min(own->least_held, held);
  if (held - own->least_held < own->growth) return;
  own->least_held = held;
  Search search;
  for (std::weak_ptr<detail::Handle>& weak : own->handles) {
    const std::shared_ptr<detail::Handle> handle = weak.lock();
    if (!handle || !search.add(*handle)) weak.reset();
  }
  std::erase_if(own->handles, [](const auto& old) { return old.expired(); });
  search.evaluate_gainful(kWorthwhile);
  own->least_held = runtime::Storage::held_bytes();
  own->growth = std::max(kGrowth, kGrowthPerNode * search.nodes_walked());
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
  Search search;
  for (const auto& member : scope.members_so_far()) {
    if (const auto* handle = dynamic_cast<const detail::Handle*>(member.get())) search.add(*handle);
  }
  search.evaluate_gainful(0);
  scope.room_after_search = room_under_limits();
}

}  // namespace lazuli::frontend
