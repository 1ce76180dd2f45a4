#include "runtime/storage.hpp"

#include "runtime/scope.hpp"

namespace lazuli::runtime {

Storage::Storage(std::size_t bytes, Accelerator* place)
    : Storage(bytes, place, Scope::current_account()) {}

Storage::Storage(std::size_t bytes, Accelerator* place, std::shared_ptr<Account> account)
    : bytes_(bytes), account_(std::move(account)) {
  Account::require_room(account_.get(), bytes);
  block_ = Block(bytes, place);
  Account::charge(account_.get(), bytes);
}

Storage::Storage(std::span<std::byte> bytes, std::shared_ptr<const void> owner)
    : bytes_(bytes.size()), block_(Block::borrow(bytes.data())), owner_(std::move(owner)) {}

Storage::~Storage() {
  if (!is_borrowed()) Account::refund(account_.get(), bytes_);
}

bool Storage::may_pack() {
  const Scope* scope = Scope::innermost();
  return scope == nullptr || !scope->account()->has_limit();
}

void Storage::copy_from(const Storage& source) {
  block_.write(0, bytes_, [&](std::span<std::byte> bytes) { source.block_.read(0, bytes); });
}

std::shared_ptr<Storage> placed(std::shared_ptr<Storage> storage, Accelerator* place) {
  if (storage->block().place() == place) return storage;
  auto copy = std::make_shared<Storage>(storage->bytes(), place, nullptr);
  copy->copy_from(*storage);
  return copy;
}

}  // namespace lazuli::runtime
