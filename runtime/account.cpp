#include "runtime/account.hpp"

#include <algorithm>

#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::runtime {
namespace {

Account& process_account() {
  static Immortal<Account> account;
  return account.value;
}

}  // namespace

const Account& Account::process() { return process_account(); }

void Account::add(std::size_t bytes) {
  const std::size_t now = used_ += bytes;
  for (std::size_t peak = peak_; now > peak && !peak_.compare_exchange_weak(peak, now);) {
  }
}

// Only the thread that opened a scope charges it, so the room cannot shrink between the two steps.
void Account::charge(Account* account, std::size_t bytes) {
  require_room(account, bytes);
  for (; account != nullptr; account = account->parent_.get()) account->add(bytes);
  process_account().add(bytes);
}

void Account::refund(Account* account, std::size_t bytes) {
  for (; account != nullptr; account = account->parent_.get()) account->used_ -= bytes;
  process_account().used_ -= bytes;
}

void Account::require_room(const Account* account, std::size_t bytes) {
  for (; account != nullptr; account = account->parent_.get()) {
    const std::size_t used = account->used_;
    if (bytes <= account->limit_ - used) continue;
    throw OutOfMemory(cat("out of memory: this needs ", bytes, " bytes (", format_bytes(bytes),
                          "), and the scope's limit is ", format_bytes(account->limit_), " with ",
                          format_bytes(used),
                          " in use; raise memory_limit, release arrays, or work in smaller pieces"),
                      bytes);
  }
}

bool Account::would_exceed(std::size_t bytes, double share) const {
  const double after = static_cast<double>(used_) + static_cast<double>(bytes);
  return after > share * static_cast<double>(limit_) ||
         (parent_ && parent_->would_exceed(bytes, share));
}

std::size_t Account::room() const {
  return std::min(limit_ - used_, parent_ ? parent_->room() : SIZE_MAX);
}

bool Account::has_limit() const { return limit_ != SIZE_MAX || (parent_ && parent_->has_limit()); }

}  // namespace lazuli::runtime
