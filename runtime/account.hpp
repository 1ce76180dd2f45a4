// Counts the bytes of live buffers, for the process and for each scope, and enforces limits.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace lazuli::runtime {

// What is charged to an account is charged to its ancestors too, and always to the process.
class Account {
 public:
  constexpr Account() = default;
  Account(std::shared_ptr<Account> parent, std::size_t limit)
      : parent_(std::move(parent)), limit_(limit) {}

  static const Account& process();

  // A null account is the process alone. Charging more than fits throws OutOfMemory.
  static void charge(Account* account, std::size_t bytes);
  static void refund(Account* account, std::size_t bytes);
  static void require_room(const Account* account, std::size_t bytes);

  // Whether this many more bytes would take the account, or an ancestor, past `share` of its limit.
  [[nodiscard]] bool would_exceed(std::size_t bytes, double share) const;
  [[nodiscard]] bool has_limit() const;
  // The bytes that it can still be charged.
  [[nodiscard]] std::size_t room() const;
  [[nodiscard]] std::size_t used() const { return used_; }
  [[nodiscard]] std::size_t peak() const { return peak_; }

 private:
  void add(std::size_t bytes);

  std::shared_ptr<Account> parent_;
  std::size_t limit_ = SIZE_MAX;
  std::atomic<std::size_t> used_{0};
  std::atomic<std::size_t> peak_{0};
};

}  // namespace lazuli::runtime
