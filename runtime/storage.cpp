#include "runtime/storage.hpp"

#include "lazuli/error.hpp"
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
  if (!is_borrowed() && state_ != State::Released) Account::refund(account_.get(), bytes_);
}

bool Storage::may_pack() {
  const Scope* scope = Scope::innermost();
  return scope == nullptr || !scope->account()->has_limit();
}

std::shared_ptr<const Storage> Storage::packed(KeyView key, bool at_once,
                                               const std::function<Pack()>& make) {
  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find_if(
      packs_, [&](const auto& pack) { return std::ranges::equal(pack.first, key); });
  if (found == packs_.end()) {
    if (packs_.size() == kMaxPacks) packs_.erase(packs_.begin());
    found = packs_.insert(packs_.end(), {Key(key.begin(), key.end()), nullptr});
    if (!at_once && state_ == State::Kept) return nullptr;
  }
  if (found->second || !may_pack()) return found->second;
  restore();
  Pack pack;
  try {
    pack = make();
  } catch (const OutOfMemory&) {
    return nullptr;  // The copy only serves speed.
  }
  found->second = pack.copy;
  if (state_ == State::Weight && pack.unpack) {
    stand_in_ = std::move(pack);
    state_ = State::Released;
    block_.discard(bytes_);
    Account::refund(account_.get(), bytes_);
  }
  return found->second;
}

void Storage::mark_as_weight() {
  if (place() == nullptr && !is_borrowed() && state_ == State::Kept) state_ = State::Weight;
}

void Storage::mark_as_lost() {
  if (state_ == State::Released) return;  // Nothing has touched it, or it would be restored.
  packs_.clear();
  state_ = State::Lost;
}

void Storage::refuse_if_lost() const {
  if (!is_lost()) return;
  throw Error(
      "an array's elements are lost: an evaluation that was updating it in place failed on the "
      "way; keep a second handle to an array that must outlive such a failure");
}

void Storage::restore() const {
  refuse_if_lost();
  if (state_ != State::Released) return;
  stand_in_.unpack(block_.data());
  Account::charge(account_.get(), bytes_);
  state_ = State::Weight;
}

void Storage::restore_for_good() const {
  const std::scoped_lock lock(mutex_);
  restore();
  state_.store(State::Kept, std::memory_order_release);
}

void Storage::copy_from(const Storage& source) {
  block_.write(0, bytes_, [&](std::span<std::byte> bytes) { source.block().read(0, bytes); });
}

std::shared_ptr<Storage> placed(std::shared_ptr<Storage> storage, Accelerator* place) {
  if (storage->place() == place) return storage;
  auto copy = std::make_shared<Storage>(storage->bytes(), place, nullptr);
  copy->copy_from(*storage);
  return copy;
}

}  // namespace lazuli::runtime
