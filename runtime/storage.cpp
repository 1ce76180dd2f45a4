#include "runtime/storage.hpp"

#include <algorithm>
#include <unordered_set>

#include "lazuli/error.hpp"
#include "runtime/immortal.hpp"
#include "runtime/scope.hpp"

namespace lazuli::runtime {
namespace {

std::atomic<std::size_t> borrowed_bytes{0};

// The storages that have had a pack. Its lock is taken after that of a storage, never before.
struct Packed {
  std::mutex mutex;
  std::unordered_set<Storage*> storages;
};

Packed& packed_storages() {
  static Immortal<Packed> instance;
  return instance.value;
}

}  // namespace

Storage::Storage(std::size_t bytes, Accelerator* place)
    : Storage(bytes, place, Scope::current_account()) {}

Storage::Storage(std::size_t bytes, Accelerator* place, std::shared_ptr<Account> account,
                 Lifetime lifetime)
    : bytes_(bytes), account_(std::move(account)), place_(place) {
  Account::require_room(account_.get(), bytes);
  own_ = Block(bytes, place, account_ ? account_->room() - bytes : SIZE_MAX, lifetime);
  Account::charge(account_.get(), bytes);
}

Storage::Storage(std::span<std::byte> bytes, std::shared_ptr<const void> owner)
    : bytes_(bytes.size()),
      is_borrowed_(true),
      own_(Block::borrow(bytes.data())),
      owner_(std::move(owner)) {
  borrowed_bytes += freed_bytes();
}

Storage::Storage(std::shared_ptr<Storage> turned, ir::Turn turn)
    : bytes_(turned->bytes_),
      account_(turned->account_),
      turned_(std::move(turned)),
      turn_(turn),
      state_(State::Turned) {}

// Each array in a reserve is charged in full, so no limit depends on whether they share it.
Storage::Storage(std::size_t bytes, std::shared_ptr<Reserve> reserve)
    : bytes_(bytes),
      account_(Scope::current_account()),
      place_(reserve->block.place()),
      reserve_(std::move(reserve)) {
  Account::charge(account_.get(), bytes);
}

Storage::Longer Storage::longer(std::size_t bytes, ir::Turn turn) {
  const std::shared_ptr<Storage> head = [&] {
    const std::scoped_lock lock(mutex_);
    if (state_ == State::Turned) return turn == turn_ ? turned_ : nullptr;
    return turn == ir::Turn() && !may_change() ? shared_from_this() : nullptr;
  }();
  const auto within = [&](std::shared_ptr<Reserve> reserve) {
    return std::shared_ptr<Storage>(new Storage(bytes, std::move(reserve)));
  };
  const bool has_grown = head && head->reserve_;
  if (has_grown) {
    Reserve& reserve = *head->reserve_;
    const std::scoped_lock lock(reserve.mutex);
    if (bytes <= reserve.capacity &&
        (reserve.taken == head->bytes_ || head->reserve_.use_count() == 1)) {
      std::atomic_thread_fence(std::memory_order_acquire);  // A longer array may just have gone.
      Longer shared{within(head->reserve_), true};
      reserve.taken = bytes;
      return shared;
    }
  }
  // An array that grows for the first time may never do so again.
  const bool spares = (has_grown || turn != ir::Turn()) && may_pack();
  const std::size_t capacity = spares ? bytes + bytes / 2 : bytes;
  Account::require_room(Scope::current_account().get(), bytes);
  Longer moved{within(std::make_shared<Reserve>(Block(capacity, place()), capacity, bytes))};
  // The plan would first have to put turned elements in order.
  moved.has_head = head && turn != ir::Turn();
  if (moved.has_head) std::copy_n(head->block_.data(), head->bytes_, moved.storage->data());
  return moved;
}

Storage::~Storage() {
  if (is_listed_) {
    const std::scoped_lock lock(packed_storages().mutex);
    packed_storages().storages.erase(this);
  }
  if (is_borrowed()) {
    borrowed_bytes -= freed_bytes();
  } else if (state_ != State::Released && state_ != State::Turned) {
    Account::refund(account_.get(), bytes_);
  }
}

std::size_t Storage::held_bytes() { return Account::process().used() + borrowed_bytes; }

void Storage::lend() {
  keep_contents();
  ++loans_;
  range_type_ = DType::Unknown;
  forget_packs();
}

bool Storage::may_pack() {
  const Scope* scope = Scope::innermost();
  return scope == nullptr || !scope->account()->has_limit();
}

std::shared_ptr<const Storage> Storage::packed(KeyView key, bool at_once,
                                               const std::function<Pack()>& make) {
  const std::scoped_lock lock(mutex_);
  if (may_change()) return nullptr;
  if (!is_listed_) {
    const std::scoped_lock listing(packed_storages().mutex);
    packed_storages().storages.insert(this);
    is_listed_ = true;
  }
  auto found = std::ranges::find_if(
      packs_, [&](const auto& pack) { return std::ranges::equal(pack.first, key); });
  if (found == packs_.end()) {
    if (packs_.size() == kMaxPacks) packs_.erase(packs_.begin());
    found = packs_.insert(packs_.end(), {Key(key.begin(), key.end()), nullptr});
    if (stand_in_.copy && std::ranges::equal(stand_in_key_, key)) found->second = stand_in_.copy;
    if (!at_once && !is_weight()) return found->second;
  }
  if (found->second || !may_pack()) return found->second;
  restore();
  Pack pack;
  try {
    pack = make();
  } catch (const OutOfMemory&) {
    return nullptr;  // The copy only serves speed.
  }
  std::shared_ptr<const Storage> copy = found->second = pack.copy;
  if (state_ == State::Weight && pack.unpack) {
    stand_in_key_ = found->first;
    stand_in_ = std::move(pack);
    state_ = State::Released;
    is_unpacked_weight_ = false;
    block_.discard(bytes_);
    Account::refund(account_.get(), bytes_);
  }
  std::rotate(found, found + 1, packs_.end());
  bound_packs();
  return copy;
}

// Windows that overlap, or many layouts of one, would add up to many times the contents.
void Storage::bound_packs() {
  constexpr std::size_t kMostCopies = 3;
  std::size_t total = 0;
  for (auto pack = packs_.rbegin(); pack != packs_.rend(); ++pack) {
    if (pack->second) total += pack->second->bytes();
    if (total > kMostCopies * bytes_ && pack != packs_.rbegin()) pack->second = nullptr;
  }
}

void Storage::forget_packs() {
  if (!is_listed_) return;
  const std::scoped_lock lock(mutex_);
  packs_.clear();
  if (state_ != State::Released) stand_in_ = {};
}

void Storage::clear_packs() {
  std::vector<std::weak_ptr<Storage>> all;
  {
    const std::scoped_lock lock(packed_storages().mutex);
    for (Storage* storage : packed_storages().storages) all.push_back(storage->weak_from_this());
  }
  for (const std::weak_ptr<Storage>& weak : all) {
    if (const std::shared_ptr<Storage> storage = weak.lock()) storage->forget_packs();
  }
}

void Storage::mark_as_weight() {
  if (place() != nullptr || is_borrowed() || reserve_ || state_ != State::Kept) return;
  state_ = State::Weight;
  is_unpacked_weight_ = true;
}

void Storage::mark_as_lost() {
  // Nothing has touched those, or they would be restored.
  if (state_ == State::Released || state_ == State::Turned) return;
  forget_packs();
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
  if (state_ == State::Turned) {
    const std::size_t run = turn_.run_bytes, length = bytes_ / run / turn_.outer;
    own_ = Block(bytes_);
    const std::byte* from = turned_->data();
    for (std::size_t i = 0; i < length; ++i) {
      for (std::size_t outer = 0; outer < turn_.outer; ++outer, from += run)
        std::copy_n(from, run, block_.data() + (outer * length + i) * run);
    }
    // Its share of the account passes from the one to the other, so no limit refuses a read.
    turned_->state_ = State::Released;
    turned_.reset();
    state_.store(State::Kept, std::memory_order_release);
  }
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
  auto copy = std::make_shared<Storage>(storage->bytes(), place);
  copy->copy_from(*storage);
  return copy;
}

}  // namespace lazuli::runtime
