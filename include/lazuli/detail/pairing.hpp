// Puts the arrays of a container into an order that is the same on every rank: a map's by their
// keys, whatever the order in which it iterates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

[[noreturn]] void throw_indistinct_keys();

template <class T>
concept MapLike = Nested<T> && requires {
  typename T::key_type;
  typename T::mapped_type;
};

// Writes a key as bytes that are equal for equal keys.
struct KeyWriter {
  void array(const NDArray& /*x*/, bool /*expiring*/) { is_whole = false; }
  void size(std::size_t count) { other(count); }
  template <class T>
  void other(const T& value) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      size(std::string_view(value).size());
      bytes += std::string_view(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      const double number = static_cast<double>(value) + 0.0;  // -0 is the same key as 0.
      bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
    } else if constexpr (std::has_unique_object_representations_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else if constexpr (requires { std::hash<T>{}(value); }) {
      size(std::hash<T>{}(value));
      is_whole = false;
    } else {
      is_whole = false;
    }
  }

  std::string bytes;
  bool is_whole = true;  // Whether other keys are sure to give other bytes.
};

class Pairing {
 public:
  template <class T>
  explicit Pairing(const T& value) : arrays_(arrays_in(value)) {
    visit(value);
  }

  // In the order that the ranks share.
  [[nodiscard]] std::vector<NDArray> arrays() const {
    std::vector<NDArray> sorted;
    sorted.reserve(order_.size());
    for (const std::size_t position : order_) sorted.push_back(arrays_[position]);
    return sorted;
  }
  // The results for those arrays, in the order of the value.
  [[nodiscard]] std::vector<NDArray> unsorted(const std::vector<NDArray>& results) const {
    std::vector<NDArray> placed(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) replace(placed[order_[i]], results[i]);
    return placed;
  }
  // The keys, and where each lies among the arrays. Empty if the value has no map.
  [[nodiscard]] const std::string& keys() const { return keys_; }

 private:
  // One element of a map, and what its value has added to `keys_` and `order_`.
  struct Entry {
    KeyWriter key;
    std::string keys;
    std::vector<std::size_t> order;
  };

  // The same cases as `walk` has, in the same order.
  template <class T>
  void visit(const T& value) {
    if constexpr (std::is_same_v<T, NDArray>) {
      order_.push_back(visited_++);
    } else if constexpr (HasMembers<const T>) {
      std::apply([&](const auto&... member) { (visit(member), ...); }, Members<T>::of(value));
    } else if constexpr (kIsOptional<T>) {
      if (value) visit(*value);
    } else if constexpr (MapLike<T>) {
      if constexpr (MayHoldArrays<typename T::mapped_type>) visit_map(value);
    } else if constexpr (Nested<const T> && !std::is_convertible_v<const T&, std::string_view>) {
      for (const auto& element : value) visit(element);
    } else if constexpr (TupleLike<T>) {
      std::apply([&](const auto&... member) { (visit(member), ...); }, value);
    }
  }

  template <class Map>
  void visit_map(const Map& map) {
    std::string keys = std::exchange(keys_, {});
    std::vector<std::size_t> order = std::exchange(order_, {});
    std::vector<Entry> entries;
    for (const auto& [key, value] : map) {
      KeyWriter writer;
      walk(key, false, writer);
      if constexpr (requires { map.hash_function(); }) {
        if (!writer.is_whole) writer.size(map.hash_function()(key));
      }
      visit(value);
      entries.push_back({std::move(writer), std::exchange(keys_, {}), std::exchange(order_, {})});
    }
    // Stable, so that a std::map keeps its own order of keys that cannot be written.
    std::stable_sort(entries.begin(), entries.end(),
                     [](const Entry& a, const Entry& b) { return a.key.bytes < b.key.bytes; });
    if constexpr (requires { map.hash_function(); }) {
      const auto collide = [](const Entry& a, const Entry& b) {
        return !a.key.is_whole && a.key.bytes == b.key.bytes;
      };
      if (std::adjacent_find(entries.begin(), entries.end(), collide) != entries.end())
        throw_indistinct_keys();
    }
    keys += '{';
    for (const Entry& entry : entries) {
      keys += std::to_string(order.size()) + ':' + entry.key.bytes + entry.keys + ',';
      order.insert(order.end(), entry.order.begin(), entry.order.end());
    }
    keys_ = std::move(keys) + std::to_string(order.size()) + '}';
    order_ = std::move(order);
  }

  std::vector<NDArray> arrays_;     // In the order of the value.
  std::vector<std::size_t> order_;  // Positions in `arrays_`.
  std::string keys_;
  std::size_t visited_ = 0;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop
