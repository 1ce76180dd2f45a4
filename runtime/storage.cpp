#include "runtime/storage.hpp"

#include "runtime/scope.hpp"

namespace lazuli::runtime {

Storage::Storage(std::size_t bytes) : bytes_(bytes) {
  if (const Scope* scope = Scope::innermost()) account_ = scope->account();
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
