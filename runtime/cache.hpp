// A bounded cache for any thread. It compares whole keys, and evicts what was used longest ago.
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

template <class Value>
class Cache {
 public:
  // A key's length stands for the size of its value, so the total of that is bounded as well.
  Cache(std::size_t max_entries, std::size_t max_key_words)
      : max_entries_(max_entries), max_words_(max_key_words) {}

  std::shared_ptr<const Value> find(KeyView key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // Returns the value that another thread put in first, if one did.
  std::shared_ptr<const Value> insert(KeyView key, std::shared_ptr<const Value> value) {
    Entries evicted;  // Destroyed after the lock is released.
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) return found->second->value;
    Entries fresh;  // It joins the others once nothing can throw.
    fresh.push_front({Key(key.begin(), key.end()), value});
    index_.emplace(fresh.front().key, fresh.begin());
    entries_.splice(entries_.begin(), fresh);
    words_ += key.size();
    while (entries_.size() > 1 && (entries_.size() > max_entries_ || words_ > max_words_)) {
      index_.erase(entries_.back().key);
      words_ -= entries_.back().key.size();
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
    return value;
  }

  template <class Make>
  std::shared_ptr<const Value> find_or_make(KeyView key, Make make) {
    if (auto value = find(key)) return value;
    return insert(key, make());
  }

  void clear() {
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    index_.clear();
    evicted.swap(entries_);
    words_ = 0;
  }

 private:
  struct Entry {
    Key key;
    std::shared_ptr<const Value> value;
  };
  using Entries = std::list<Entry>;
  struct Hash {
    std::size_t operator()(KeyView key) const { return ir::hash_words(key); }
  };
  struct Equal {
    bool operator()(KeyView a, KeyView b) const { return std::ranges::equal(a, b); }
  };

  std::size_t max_entries_;
  std::size_t max_words_;
  std::mutex mutex_;
  Entries entries_;  // The most recently used comes first.
  std::unordered_map<KeyView, typename Entries::iterator, Hash, Equal> index_;
  std::size_t words_ = 0;
};

}  // namespace lazuli::runtime
