// Sorts one line. Each value becomes an unsigned key in the same order, and travels with its
// position.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "ir/lines.hpp"

namespace lazuli::host {

struct Keyed {
  std::uint64_t key;
  std::int64_t position;

  friend auto operator<=>(const Keyed&, const Keyed&) = default;
};

inline std::size_t sort_bytes(const ir::LineProblem& problem) {
  return 2 * problem.length * sizeof(Keyed);
}

// Both zeros have one key, and every NaN has the largest.
template <class T>
auto key_of(T value) {
  using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key>(value + 0);
    return std::isnan(value) ? ~Key{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<Key>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

// A byte at a time, from the lowest, skipping those that all keys share. Returns the sorted one of
// the two.
inline std::span<Keyed> radix_sort(std::span<Keyed> line, std::span<Keyed> spare,
                                   std::size_t key_bytes) {
  for (std::size_t shift = 0; shift < 8 * key_bytes; shift += 8) {
    std::array<std::size_t, 256> places{};
    for (const Keyed& item : line) ++places[item.key >> shift & 255];
    if (places[line[0].key >> shift & 255] == line.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
    for (const Keyed& item : line) spare[places[item.key >> shift & 255]++] = item;
    std::swap(line, spare);
  }
  return line;
}

template <class T>
void sort_line(const ir::LineProblem& problem, const T* values, std::int64_t* positions,
               std::byte* scratch) {
  constexpr std::int64_t kShortLine = 64;
  const std::span both(reinterpret_cast<Keyed*>(scratch), 2 * problem.length);
  std::span line = both.first(problem.length);
  for (std::int64_t i = 0; i < problem.length; ++i) {
    const auto key = key_of(values[i * problem.inner]);
    line[i] = {problem.op == ir::Op::Argsort ? key : ~key, i};
  }
  if (problem.result_length * kShortLine <= problem.length) {
    std::partial_sort(line.begin(), line.begin() + problem.result_length, line.end());
  } else if (problem.length <= kShortLine) {
    std::sort(line.begin(), line.end());
  } else {
    line = radix_sort(line, both.last(problem.length), sizeof(T));
  }
  for (std::int64_t i = 0; i < problem.result_length; ++i)
    positions[i * problem.inner] = line[i].position;
}

}  // namespace lazuli::host
