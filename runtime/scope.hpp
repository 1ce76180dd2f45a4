// Each thread's stack of scopes, and which handle belongs to which.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/account.hpp"

namespace lazuli::runtime {

using ScopeId = std::uint64_t;
inline constexpr ScopeId kOutsideAnyScope = 0;
// Of a closed handle, or of no handle.
inline constexpr ScopeId kNoScope = UINT64_MAX;

// Something that a scope closes. Moving it to another scope is one store to `scope`.
class ScopeMember {
 public:
  virtual ~ScopeMember() = default;
  virtual void close() noexcept = 0;

  std::atomic<ScopeId> scope{kOutsideAnyScope};
};

class Scope {
 public:
  int exceptions_at_start = 0;  // For runtime/attempt.hpp.

  // Pushes a scope on this thread's stack.
  static std::shared_ptr<Scope> open(std::size_t memory_limit);
  // This thread's innermost open scope, or null.
  static Scope* innermost();
  // Its account, or null.
  static std::shared_ptr<Account> current_account();
  // Whether `inner` is open on this thread, and `outer` is neither it nor inside it.
  static bool is_outside(ScopeId outer, ScopeId inner);

  // Whether it is open on this thread, as what lies outside any scope always is.
  static bool is_open(ScopeId id);

  void adopt(const std::shared_ptr<ScopeMember>& member);
  // Moves the member to just outside this scope, if it is inside.
  void release(ScopeMember& member);
  // Closes the members that are its own, and leaves it open.
  void close_members() noexcept;
  // Any thread may do this, and in any order.
  void close() noexcept;

  // The live members that were made while this scope, or one around it, was open; newest first.
  std::vector<std::shared_ptr<ScopeMember>> members_so_far();
  [[nodiscard]] const std::shared_ptr<Account>& account() const { return account_; }

  // For the thread that opened it: the room that was left when it last tried to free memory.
  std::size_t room_after_search = SIZE_MAX;

 private:
  [[nodiscard]] Scope* open_ancestor() const;
  void track(std::weak_ptr<ScopeMember> member);

  ScopeId id_ = kNoScope;
  std::shared_ptr<Scope> parent_;
  std::shared_ptr<Scope> self_;  // Set while it is on the stack.
  std::shared_ptr<Account> account_;
  std::atomic<bool> closed_{false};
  std::mutex mutex_;
  // All that were made inside, even those that have moved out since.
  std::vector<std::weak_ptr<ScopeMember>> members_;
};

}  // namespace lazuli::runtime
