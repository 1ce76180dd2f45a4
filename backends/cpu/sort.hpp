// Sorts one fiber. Each value becomes an unsigned key in the same order, for Highway's vector
// quicksort.
#pragma once

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <span>

#include "ir/axis_problem.hpp"
#include "ir/numeric.hpp"

namespace lazuli::cpu {

// Of the same size.
template <class T>
using Unsigned = std::conditional_t<
    sizeof(T) == 1, std::uint8_t,
    std::conditional_t<sizeof(T) == 2, std::uint16_t,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>>;

// Highway sorts it by `hi`, which is the key, and then by `lo`, which is the position.
using Keyed = hwy::uint128_t;

// How many elements of a fiber are held at once. Where only the first few positions are wanted,
// that does not depend on the fiber's length.
inline std::int64_t held_elements(const ir::AxisProblem& problem) {
  return std::min(problem.length, 2 * problem.result_length + 32);
}

inline bool packs_positions(const ir::AxisProblem& problem) {
  return held_elements(problem) == problem.length && problem.length <= UINT32_MAX;
}

// In a very short fiber, narrow keys gain nothing.
inline bool sorts_keys_alone(const ir::AxisProblem& problem) {
  return problem.gives_values && problem.result_length == problem.length && problem.length > 16;
}

inline std::size_t sort_bytes(const ir::AxisProblem& problem) {
  const std::size_t value = itemsize(problem.dtype);

  const std::size_t each = sorts_keys_alone(problem)  ? std::max<std::size_t>(value, 2)
                           : packs_positions(problem) ? sizeof(std::uint64_t)
                                                      : sizeof(Keyed);
  return ir::round_up(held_elements(problem) * each, ir::kCacheLineBytes);
}

// Both zeros have one key, and every NaN has the largest.
template <class T>
auto key_of(T value) {
  using Key = Unsigned<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    // Without a branch, so that it is vectorised.
    const auto bits = std::bit_cast<Key>(value), size = bits & ~kSign;
    const Key negative = Key{0} - (bits >> (8 * sizeof(T) - 1));
    const Key is_nan = Key{0} - ((std::bit_cast<Key>(std::numeric_limits<T>::infinity()) - size) >>
                                 (8 * sizeof(T) - 1));
    return static_cast<Key>((((size ^ negative) - negative) ^ kSign) | is_nan);
  } else {
    return static_cast<Key>(std::bit_cast<Key>(value) ^ (std::is_signed_v<T> ? kSign : 0));
  }
}

template <int FractionBits>
std::uint16_t key_of(ir::Half<FractionBits> value) {
  constexpr int kSign = 0x8000, kInfinity = (kSign - 1) >> FractionBits << FractionBits;
  const int size = value.bits & (kSign - 1);
  return size > kInfinity ? UINT16_MAX : (value.bits & kSign) != 0 ? kSign - size : kSign + size;
}

// The value with this key. A zero or a NaN may have had other bits.
template <class T>
T value_of(Unsigned<T> key) {
  using Key = Unsigned<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  if constexpr (!std::is_integral_v<T>) {
    const Key number = key ^ kSign, negative = Key{0} - (number >> (8 * sizeof(T) - 1));
    return std::bit_cast<T>(static_cast<Key>(((number ^ negative) - negative) | (number & kSign)));
  } else {
    return std::bit_cast<T>(static_cast<Key>(key ^ (std::is_signed_v<T> ? kSign : 0)));
  }
}

// Fills `room` with elements, and whenever it is full keeps only the `count` first. From then on,
// most elements are turned away by one comparison with the last of those.
template <class KeyAt>
std::span<Keyed> select_first(std::int64_t count, std::int64_t length, KeyAt key_at,
                              std::span<Keyed> room) {
  auto end = room.begin();
  const auto cut = [&] {
    std::nth_element(room.begin(), room.begin() + count - 1, end);
    end = room.begin() + count;
    return room[count - 1].hi;
  };
  std::int64_t i = 0;
  for (; end != room.end(); ++i) *end++ = {static_cast<std::uint64_t>(i), key_at(i)};
  for (std::uint64_t bar = cut(); i < length; ++i) {
    const std::uint64_t key = key_at(i);
    if (key >= bar) continue;  // On a tie, the earlier element comes first.
    *end++ = {static_cast<std::uint64_t>(i), key};
    if (end == room.end()) bar = cut();
  }
  cut();
  return room.first(count);
}

// Sorts words that have a key above a position, and returns the mask of the position. Where a key
// does not fit beside that, its lowest bits wait for a second sort, of the words that tie.
template <class KeyAt>
std::uint64_t sort_packed(std::span<std::uint64_t> words, std::size_t key_bytes, KeyAt key_at) {
  const int position_bits = std::bit_width(words.size());
  const std::uint64_t mask = (std::uint64_t{1} << position_bits) - 1;
  std::uint64_t least = key_bytes < 8 ? 0 : UINT64_MAX, greatest = 0;
  for (std::size_t i = 0; i < words.size() && key_bytes == 8; ++i) {
    least = std::min(least, key_at(i));
    greatest = std::max(greatest, key_at(i));
  }
  const int waiting = std::max<int>(std::bit_width(greatest - least) + position_bits - 64, 0);
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i] = (key_at(i) - least) >> waiting << position_bits | i;
  hwy::VQSort(words.data(), words.size(), hwy::SortAscending());
  for (std::size_t first = 0, end = 1; waiting > 0 && first < words.size(); first = end++) {
    while (end < words.size() && (words[end] ^ words[first]) <= mask) ++end;
    if (end - first == 1) continue;
    for (std::uint64_t& word : words.subspan(first, end - first))
      word = (key_at(word & mask) - least) % (std::uint64_t{1} << waiting) << position_bits |
             (word & mask);
    hwy::VQSort(&words[first], end - first, hwy::SortAscending());
  }
  return mask;
}

// Calls `emit(i, position)` for each place of the result. Keys with their positions are all
// different, so any sort of them is stable.
template <class T, class Emit>
void sort_positions(const ir::AxisProblem& problem, const T* values, std::byte* scratch,
                    Emit emit) {
  const std::int64_t held = held_elements(problem);
  const Unsigned<T> flip = problem.op == ir::Op::Argsort ? 0 : ~Unsigned<T>{0};
  const auto key_at = [=, stride = std::int64_t{problem.inner}](std::int64_t i) -> std::uint64_t {
    return key_of(values[i * stride]) ^ flip;
  };
  if (packs_positions(problem)) {
    const std::span words(reinterpret_cast<std::uint64_t*>(scratch), held);
    const std::uint64_t mask = sort_packed(words, sizeof(T), key_at);
    for (std::int64_t i = 0, end = problem.result_length; i < end; ++i) emit(i, words[i] & mask);
    return;
  }
  std::span fiber(reinterpret_cast<Keyed*>(scratch), held);
  if (held < problem.length) {
    fiber = select_first(problem.result_length, problem.length, key_at, fiber);
  } else {
    for (std::int64_t i = 0; i < held; ++i) fiber[i] = {static_cast<std::uint64_t>(i), key_at(i)};
  }
  hwy::VQSort(fiber.data(), fiber.size(), hwy::SortAscending());
  for (std::int64_t i = 0, end = problem.result_length; i < end; ++i) emit(i, fiber[i].lo);
}

// Sorts the keys alone. Zeros and NaNs then get their own bits back, in their first order.
template <class T>
void sort_values(const ir::AxisProblem& problem, const T* values, T* sorted, std::byte* scratch) {
  using Key = Unsigned<T>;
  using Held = std::conditional_t<sizeof(T) == 1, std::uint16_t, Key>;
  const std::int64_t length = problem.length, stride = problem.inner;
  const Key flip = problem.op == ir::Op::Argsort ? 0 : ~Key{0};
  Held* keys = reinterpret_cast<Held*>(scratch);
  constexpr std::integral_constant<std::int64_t, 1> kDense;

  const auto encode = [&](auto step) {
    Key differs = 0;
#pragma omp simd reduction(| : differs)
    for (std::int64_t i = 0; i < length; ++i) {
      const Key key = key_of(values[i * step]);
      keys[i] = static_cast<Key>(key ^ flip);
      differs |= std::bit_cast<Key>(value_of<T>(key)) ^ std::bit_cast<Key>(values[i * step]);
    }
    return differs != 0;
  };
  const auto decode = [&](auto step) {
#pragma omp simd
    for (std::int64_t i = 0; i < length; ++i) sorted[i * step] = value_of<T>(keys[i] ^ flip);
  };
  const bool loses_bits = stride == 1 ? encode(kDense) : encode(stride);
  hwy::VQSort(keys, length, hwy::SortAscending());
  stride == 1 ? decode(kDense) : decode(stride);
  if (!loses_bits) return;
  for (const Key shared : {key_of(T{}), static_cast<Key>(~Key{0})}) {
    std::int64_t place =
        std::lower_bound(keys, keys + length, static_cast<Key>(shared ^ flip)) - keys;
    for (std::int64_t i = 0; i < length; ++i) {
      if (key_of(values[i * stride]) == shared) sorted[place++ * stride] = values[i * stride];
    }
  }
}

}  // namespace lazuli::cpu
