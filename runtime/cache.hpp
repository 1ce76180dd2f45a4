// A cache for any thread, bounded in bytes. It compares whole keys, and evicts what was used
// longest ago.
#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/hash.hpp"

namespace lazuli::runtime {

using Key = std::vector<std::int64_t>;
using KeyView = std::span<const std::int64_t>;

// A value's `cached_bytes()`, if it has that member, says how much memory goes when it does.
template <class Value>
class Cache {
 public:
  // The newest entry stays, however large it is.
  Cache(std::size_t max_entries, std::size_t max_bytes)
      : max_entries_(max_entries), max_bytes_(max_bytes) {}

  std::shared_ptr<const Value> find(KeyView key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Returns the value that another thread put in first, if one did.
  std::shared_ptr<const Value> insert(KeyView key, std::shared_ptr<const Value> value) {
    return put(key, std::move(value), false);
  }
  void replace(KeyView key, std::shared_ptr<const Value> value) {
    put(key, std::move(value), true);
  }

  template <class Make>
  std::shared_ptr<const Value> find_or_make(KeyView key, Make make) {
    if (auto value = find(key)) return value;
    return insert(key, make());
  }

  // Removes the value from the cache. Null if there is none.
  std::shared_ptr<const Value> take(KeyView key) {
    Entries taken;
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    evict(found->second, taken);
    return std::move(taken.front().value);
  }

  void raise_bound(std::size_t max_bytes) {
    const std::scoped_lock lock(mutex_);
    max_bytes_ = std::max(max_bytes_, max_bytes);
  }

  void clear() {
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    index_.clear();
    evicted.swap(entries_);
    bytes_ = 0;
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Value> value;
    std::size_t bytes = 0;
  };
  using Entries = std::list<Entry>;
  struct Hash {
    std::size_t operator()(KeyView key) const { return ir::hash_words(key); }
  };
  struct Equal {
    bool operator()(KeyView a, KeyView b) const { return std::ranges::equal(a, b); }
  };

  std::shared_ptr<const Value> put(KeyView key, std::shared_ptr<const Value> value, bool replaces) {
    std::size_t bytes = key.size_bytes();
    if constexpr (requires { value->cached_bytes(); }) bytes += value->cached_bytes();
    Entries evicted;  // Destroyed after the lock is released.
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      if (!replaces) return found->second->value;
      evict(found->second, evicted);
    }
    Entries fresh;  // It joins the others once nothing can throw.
    fresh.push_front({Key(key.begin(), key.end()), value, bytes});
    index_.emplace(fresh.front().key, fresh.begin());
    entries_.splice(entries_.begin(), fresh);
    bytes_ += bytes;
    while (entries_.size() > 1 && (entries_.size() > max_entries_ || bytes_ > max_bytes_))
      evict(std::prev(entries_.end()), evicted);
    return value;
  }

  void evict(Entries::iterator entry, Entries& evicted) {
    index_.erase(entry->key);
    bytes_ -= entry->bytes;
    evicted.splice(evicted.end(), entries_, entry);
  }

  std::size_t max_entries_;
  std::size_t max_bytes_;
  std::mutex mutex_;
  Entries entries_;  // The most recently used comes first.
  std::unordered_map<KeyView, typename Entries::iterator, Hash, Equal> index_;
  std::size_t bytes_ = 0;
};

}  // namespace lazuli::runtime
