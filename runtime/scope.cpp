#include "runtime/scope.hpp"

#include <utility>

namespace lazuli::runtime {
namespace {

// A plain pointer has no destructor, so it still works while a thread or the process exits.
thread_local Scope* top = nullptr;

}  // namespace

std::shared_ptr<Scope> Scope::open(std::size_t memory_limit) {
  static std::atomic<ScopeId> last_id{kOutsideAnyScope};
  auto scope = std::make_shared<Scope>();
  const Scope* parent = innermost();
  scope->account_ = std::make_shared<Account>(parent ? parent->account_ : nullptr, memory_limit);
  scope->id_ = ++last_id;
  scope->parent_ = parent ? parent->self_ : nullptr;
  scope->self_ = scope;
  top = scope.get();
  return scope;
}

Scope* Scope::innermost() {
  while (top != nullptr && top->closed_) {
    const std::shared_ptr<Scope> popped = std::move(top->self_);
    top = popped->parent_.get();
  }
  return top;
}

std::shared_ptr<Account> Scope::current_account() {
  return innermost() != nullptr ? top->account_ : nullptr;
}

bool Scope::is_outside(ScopeId outer, ScopeId inner) {
  if (outer == kNoScope) return false;
  for (const Scope* scope = top; scope != nullptr; scope = scope->parent_.get()) {
    if (scope->id_ == outer) return false;
    if (scope->id_ == inner) return true;
  }
  return false;
}

bool Scope::is_open(ScopeId id) {
  for (const Scope* scope = top; scope != nullptr; scope = scope->parent_.get()) {
    if (scope->id_ == id) return !scope->closed_;
  }
  return id == kOutsideAnyScope;
}

Scope* Scope::open_ancestor() const {
  Scope* ancestor = parent_.get();
  while (ancestor != nullptr && ancestor->closed_) ancestor = ancestor->parent_.get();
  return ancestor;
}

void Scope::track(std::weak_ptr<ScopeMember> member) {
  const std::scoped_lock lock(mutex_);
  if (members_.size() == members_.capacity()) {
    std::erase_if(members_, [](const auto& old) { return old.expired(); });
    members_.reserve(2 * members_.size() + 16);
  }
  members_.push_back(std::move(member));
}

void Scope::adopt(const std::shared_ptr<ScopeMember>& member) {
  member->scope.store(id_, std::memory_order_relaxed);
  track(member);
}

void Scope::release(ScopeMember& member) {
  const Scope* ancestor = open_ancestor();
  if (member.scope == id_ || (is_open(id_) && is_outside(id_, member.scope))) {
    member.scope = ancestor ? ancestor->id_ : kOutsideAnyScope;
  }
}

void Scope::close_members() noexcept {
  std::vector<std::weak_ptr<ScopeMember>> members;
  {
    const std::scoped_lock lock(mutex_);
    members.swap(members_);
  }
  Scope* ancestor = open_ancestor();
  for (std::weak_ptr<ScopeMember>& weak : members) {
    const std::shared_ptr<ScopeMember> member = weak.lock();
    if (!member) continue;
    if (member->scope == id_) {
      member->scope = kNoScope;
      member->close();
    } else if (ancestor != nullptr) {
      try {
        ancestor->track(std::move(weak));
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
        // No scope will close it, so it lives until its last handle goes.
      }
    }
  }
}

void Scope::close() noexcept {
  if (closed_.exchange(true)) return;
  close_members();
  innermost();
}

std::vector<std::shared_ptr<ScopeMember>> Scope::members_so_far() {
  std::vector<std::shared_ptr<ScopeMember>> live;
  for (Scope* scope = this; scope != nullptr; scope = scope->parent_.get()) {
    const std::scoped_lock lock(scope->mutex_);
    for (std::size_t i = scope->members_.size(); i-- > 0;) {
      if (auto member = scope->members_[i].lock()) live.push_back(std::move(member));
    }
  }
  return live;
}

}  // namespace lazuli::runtime
