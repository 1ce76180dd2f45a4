// The buffer of an evaluated array.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/account.hpp"
#include "runtime/block.hpp"
#include "runtime/cache.hpp"

namespace lazuli::runtime {

class Storage {
 public:
  // Uninitialised bytes, charged to this thread's innermost scope.
  explicit Storage(std::size_t bytes, Accelerator* place = nullptr);
  // Charged to this account; if that is null, to the process alone.
  Storage(std::size_t bytes, Accelerator* place, std::shared_ptr<Account> account);
  // Memory of the host that belongs to `owner`. It counts against nothing. Its owner may read or
  // change it between evaluations, so it is never overwritten and never packed.
  Storage(std::span<std::byte> bytes, std::shared_ptr<const void> owner);
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage();

  [[nodiscard]] const Block& block() const { return block_; }
  // Only on the host.
  [[nodiscard]] std::byte* data() const { return block_.data(); }
  [[nodiscard]] std::span<const std::byte> contents() const { return {data(), bytes_}; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  [[nodiscard]] bool is_borrowed() const { return block_.is_borrowed(); }

  // Takes the contents of a storage of the same size, in any place.
  void copy_from(const Storage& source);

  // A backend's copy of these contents in another layout, which `key` names. Only contents that are
  // asked for twice are worth copying, so the first call gives null unless `at_once`.
  template <class Make>
  std::shared_ptr<const Storage> packed(KeyView key, bool at_once, Make make) {
    const std::scoped_lock lock(mutex_);
    auto found = std::ranges::find_if(
        packs_, [&](const Pack& pack) { return std::ranges::equal(pack.key, key); });
    if (found == packs_.end()) {
      if (packs_.size() == kMaxPacks) packs_.erase(packs_.begin());
      found = packs_.insert(packs_.end(), {Key(key.begin(), key.end()), nullptr});
      if (!at_once) return nullptr;
    }
    if (!found->copy && may_pack()) found->copy = make();
    return found->copy;
  }

  // Forgets the copies. Only for the one owner of a buffer that has just been overwritten.
  void contents_changed() { packs_.clear(); }

 private:
  static constexpr std::size_t kMaxPacks = 64;

  // Under a memory limit, speed is not worth a second copy.
  static bool may_pack();

  struct Pack {
    Key key;
    std::shared_ptr<const Storage> copy;
  };

  std::size_t bytes_;
  std::shared_ptr<Account> account_;
  Block block_;
  std::shared_ptr<const void> owner_;
  std::mutex mutex_;
  std::vector<Pack> packs_;
};

// The same contents in `place`: the storage itself if it is there, and else a copy that no scope
// counts.
std::shared_ptr<Storage> placed(std::shared_ptr<Storage> storage, Accelerator* place);
inline std::shared_ptr<Storage> on_host(std::shared_ptr<Storage> storage) {
  return placed(std::move(storage), nullptr);
}

}  // namespace lazuli::runtime
