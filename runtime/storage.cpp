#include "runtime/storage.hpp"

#include "runtime/scope.hpp"

namespace lazuli::runtime {

Storage::Storage(std::size_t bytes)
    : Storage(bytes, Scope::innermost() ? Scope::innermost()->account() : nullptr) {}

Storage::Storage(std::size_t bytes, std::shared_ptr<Account> account)
    : bytes_(bytes), account_(std::move(account)) {
  Account::require_room(account_.get(), bytes);
  block_ = Block(bytes);
  Account::charge(account_.get(), bytes);
}

Storage::~Storage() { Account::refund(account_.get(), bytes_); }

bool Storage::may_pack() {
  const Scope* scope = Scope::innermost();
  return scope == nullptr || !scope->account()->has_limit();
}

}  // namespace lazuli::runtime
