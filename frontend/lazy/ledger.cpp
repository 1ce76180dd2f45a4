#include "frontend/lazy/ledger.hpp"

#include <algorithm>
#include <mutex>
#include <span>
#include <utility>

#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

class Ledger {
 public:
  void add(const std::shared_ptr<detail::Handle>& handle) {
    const std::scoped_lock lock(mutex_);
    while (!handles_.empty() && handles_.back().expired()) handles_.pop_back();
    if (handles_.size() == handles_.capacity()) {
      drop_expired(handles_.size());
      handles_.reserve(2 * handles_.size() + 8);
    }
    handles_.push_back(handle);
  }

  // Also forgets the arrays that are no longer pending.
  void list(std::vector<NodePtr>& nodes, std::size_t latest = SIZE_MAX) {
    std::vector<std::shared_ptr<detail::Handle>> held;  // Released after the lock is.
    const std::scoped_lock lock(mutex_);
    latest = std::min(latest, handles_.size());
    held.reserve(latest);
    for (std::weak_ptr<detail::Handle>& weak : std::span(handles_).last(latest)) {
      const std::size_t before = nodes.size();
      if (const auto& handle = held.emplace_back(weak.lock())) add_pending_forms(*handle, nodes);
      if (nodes.size() == before) weak.reset();
    }
    drop_expired(latest);
  }

  Ledger* next = nullptr;  // Among all. It never changes.
  Ledger* next_spare = nullptr;

 private:
  void drop_expired(std::size_t latest) {
    const auto first = handles_.end() - static_cast<std::ptrdiff_t>(latest);
    handles_.erase(
        std::remove_if(first, handles_.end(), [](const auto& old) { return old.expired(); }),
        handles_.end());
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<detail::Handle>> handles_;
};

// Arrays outlive the thread that made them, so its ledger passes to the next thread that starts.
struct Ledgers {
  std::mutex mutex;
  Ledger* first = nullptr;
  Ledger* first_spare = nullptr;
};

Ledgers& ledgers() {
  static runtime::Immortal<Ledgers> instance;
  return instance.value;
}

// Plain values, which still work while the thread exits.
constinit thread_local Ledger* own_ledger = nullptr;
constinit thread_local bool has_ended = false;

struct LedgerLease {
  LedgerLease() {
    Ledgers& all = ledgers();
    const std::scoped_lock lock(all.mutex);
    if (all.first_spare != nullptr) {
      own_ledger = std::exchange(all.first_spare, all.first_spare->next_spare);
    } else {
      own_ledger = new Ledger;
      own_ledger->next = std::exchange(all.first, own_ledger);
    }
  }
  LedgerLease(const LedgerLease&) = delete;
  LedgerLease& operator=(const LedgerLease&) = delete;
  ~LedgerLease() {
    const std::scoped_lock lock(ledgers().mutex);
    own_ledger->next_spare = std::exchange(ledgers().first_spare, own_ledger);
    own_ledger = nullptr;
    has_ended = true;
  }
};

// Null while the thread exits.
Ledger* ledger() {
  if (own_ledger == nullptr && !has_ended) thread_local const LedgerLease lease;
  return own_ledger;
}

Ledger* first_ledger() {
  const std::scoped_lock lock(ledgers().mutex);
  return ledgers().first;
}

}  // namespace

void note_pending(const std::shared_ptr<detail::Handle>& handle) {
  if (Ledger* own = ledger()) own->add(handle);
}

void add_pending_forms(const detail::Handle& handle, std::vector<NodePtr>& nodes) {
  for (const NodePtr& node : {handle.node(), handle.wide()}) {
    if (node && !node->is_evaluated() && !node->is_symbolic()) nodes.push_back(node);
  }
}

std::vector<NodePtr> pending_on_this_thread(std::size_t latest) {
  std::vector<NodePtr> nodes;
  if (Ledger* own = ledger()) own->list(nodes, latest);
  return nodes;
}

std::vector<NodePtr> pending_on_all_threads() {
  std::vector<NodePtr> nodes;
  for (Ledger* each = first_ledger(); each != nullptr; each = each->next) each->list(nodes);
  std::erase_if(nodes, [](const NodePtr& node) { return node->trace != kNoTrace; });
  return nodes;
}

}  // namespace lazuli::frontend
