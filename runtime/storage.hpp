// The buffer of an evaluated array.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "ir/known_range.hpp"
#include "ir/turn.hpp"
#include "lazuli/dtype.hpp"
#include "runtime/account.hpp"
#include "runtime/block.hpp"
#include "runtime/cache.hpp"

namespace lazuli::runtime {

class Storage : public std::enable_shared_from_this<Storage> {
 public:
  // Uninitialised bytes, charged to this thread's innermost scope.
  explicit Storage(std::size_t bytes, Accelerator* place = nullptr);
  // Charged to this account; if that is null, to the process alone. The pool does not grow past
  // the room that the account has left.
  Storage(std::size_t bytes, Accelerator* place, std::shared_ptr<Account> account,
          Lifetime lifetime = Lifetime::Any);
  // Memory of the host that belongs to `owner`. It counts against no limit. Its owner may read or
  // change it between evaluations, so it is never overwritten, never packed, and never a result.
  Storage(std::span<std::byte> bytes, std::shared_ptr<const void> owner);
  // The elements of `turned`, in their proper order. They are only put there once something reads
  // them.
  Storage(std::shared_ptr<Storage> turned, ir::Turn turn);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] Accelerator* place() const { return place_; }
  [[nodiscard]] const Block& block() const {
    keep_contents();
    return block_;
  }
  // Only on the host.
  [[nodiscard]] std::byte* data() const { return block().data(); }
  [[nodiscard]] std::span<const std::byte> contents() const { return {data(), bytes_}; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  [[nodiscard]] bool is_borrowed() const { return is_borrowed_; }

  // The bytes of all buffers, and of borrowed memory whose owner one of them keeps alive.
  static std::size_t held_bytes();
  // How many of those go with this one.
  [[nodiscard]] std::size_t freed_bytes() const { return is_borrowed() && !owner_ ? 0 : bytes_; }

  // Between these two calls other code has the address, and might write there in spite of being
  // told not to. Nothing that follows from the contents is kept meanwhile.
  void lend();
  void take_back() { --loans_; }
  [[nodiscard]] bool may_change() const { return is_borrowed() || loans_ > 0; }

  // What is known of its elements, if they have this type. Only an accelerator's is kept.
  [[nodiscard]] ir::Range range(DType dtype) const {
    return range_type_ == dtype && !may_change() ? range_.get() : ir::Range{};
  }
  void note_range(ir::Range range, DType dtype) {
    if (place_ == nullptr || !is_integer(dtype) ||
        (range_type_ != dtype && range_type_ != DType::Unknown))
      return;
    const ir::Range known = this->range(dtype);
    range_.set({std::max(known.low, range.low), std::min(known.high, range.high)});
    range_type_ = dtype;
  }

  // Takes the contents of a storage of the same size, in any place.
  void copy_from(const Storage& source);

  // The buffer of an array that starts with these contents, in this order, and has `bytes` in all.
  // If they lie in a block with room, and no other array has taken that, both share the block.
  struct Longer {
    std::shared_ptr<Storage> storage;
    bool has_head = false;  // Otherwise all of it is yet to be written.
  };
  Longer longer(std::size_t bytes, ir::Turn turn);
  // Whether a write to its block changes these contents, and no others.
  [[nodiscard]] bool can_be_overwritten() const {
    return !is_borrowed() && state_ != State::Turned && reserve_.use_count() <= 1;
  }

  // A backend's copy of the contents, in another layout.
  struct Pack {
    std::shared_ptr<const Storage> copy;
    // Writes all of the contents again, from the copy. Null if that cannot be done.
    std::function<void(std::byte* contents)> unpack = nullptr;
  };

  // The copy that `key` names. Only contents that are asked for twice are worth copying, so the
  // first call gives null unless `at_once`, or this is a weight. `make` reads `block_as_it_is`.
  std::shared_ptr<const Storage> packed(KeyView key, bool at_once,
                                        const std::function<Pack()>& make);

  // Forgets the copies and the range. Only for the one owner of a buffer that has just been
  // overwritten.
  void contents_changed() {
    if (place_ != nullptr) range_type_ = DType::Unknown;
    forget_packs();
  }
  // Forgets those of every storage, except the ones that stand in for a weight.
  static void clear_packs();
  // Under a memory limit, speed is not worth a second copy.
  static bool may_pack();

  // For the same owner, if its run failed on the way. Any later read throws.
  void mark_as_lost();
  [[nodiscard]] bool is_lost() const { return state_ == State::Lost; }
  void refuse_if_lost() const;

  // A weight gives its memory back once it has a pack, unless something has read it in another way.
  // Such a read restores it for good.
  void mark_as_weight();
  [[nodiscard]] bool is_weight() const {
    return state_ == State::Weight || state_ == State::Released;
  }
  // Whether it is a weight that was read in another way before it had a pack.
  [[nodiscard]] bool is_kept_weight() const { return is_unpacked_weight_ && !is_weight(); }
  void keep_contents() const {
    if (state_.load(std::memory_order_acquire) != State::Kept) restore_for_good();
  }
  // A weight's contents may be missing.
  [[nodiscard]] const Block& block_as_it_is() const {
    if (state_.load(std::memory_order_acquire) == State::Turned) restore_for_good();
    return block_;
  }

 private:
  static constexpr std::size_t kMaxPacks = 64;

  enum class State : std::uint8_t { Kept, Weight, Released, Turned, Lost };

  // A block with room to grow. Each array in it is the start of every longer one.
  struct Reserve {
    Block block;
    std::size_t capacity = 0;
    std::size_t taken = 0;
    std::mutex mutex = {};
  };

  Storage(std::size_t bytes, std::shared_ptr<Reserve> reserve);

  void restore_for_good() const;
  void restore() const;
  void forget_packs();
  void bound_packs();

  std::size_t bytes_;
  std::shared_ptr<Account> account_;
  Accelerator* place_ = nullptr;
  bool is_borrowed_ = false;
  mutable Block own_;  // Empty while it is turned, or lies in a reserve.
  std::shared_ptr<Reserve> reserve_;
  const Block& block_ = reserve_ ? reserve_->block : own_;
  mutable std::shared_ptr<Storage> turned_;  // While that is its state. Nothing else has it.
  ir::Turn turn_;
  std::shared_ptr<const void> owner_;
  mutable std::mutex mutex_;
  mutable std::atomic<State> state_{State::Kept};
  std::vector<std::pair<Key, std::shared_ptr<const Storage>>> packs_;
  ir::KnownRange range_;
  std::atomic<DType> range_type_{DType::Unknown};
  Pack stand_in_;  // While it is released.
  Key stand_in_key_;
  std::atomic<bool> is_unpacked_weight_{false};
  std::atomic<int> loans_{0};
  std::atomic<bool> is_listed_{false};  // Among the storages that have had a pack.
};

// The same contents in `place`: the storage itself if it is there, and else a copy.
std::shared_ptr<Storage> placed(std::shared_ptr<Storage> storage, Accelerator* place);
inline std::shared_ptr<Storage> on_host(std::shared_ptr<Storage> storage) {
  return placed(std::move(storage), nullptr);
}

}  // namespace lazuli::runtime
