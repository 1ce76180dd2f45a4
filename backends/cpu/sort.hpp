// Sorts one fiber. Each value becomes an unsigned key in the same order, and travels with its
// position.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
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

struct Keyed {
  std::uint64_t key;
  std::int64_t position;

  friend auto operator<=>(const Keyed&, const Keyed&) = default;
};

// How many elements of a fiber are held at once. Where only the first few positions are wanted,
// that does not depend on the fiber's length.
inline std::int64_t held_elements(const ir::AxisProblem& problem) {
  return std::min(problem.length, 2 * problem.result_length + 32);
}

inline std::size_t sort_bytes(const ir::AxisProblem& problem) {
  return 2 * held_elements(problem) * sizeof(Keyed);
}

// Both zeros have one key, and every NaN has the largest.
template <class T>
auto key_of(T value) {
  using Key = Unsigned<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Key>(value + 0);
    return std::isnan(value) ? ~Key{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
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

// A byte at a time, from the lowest, skipping those that all keys share. Returns the sorted one of
// the two.
inline std::span<Keyed> radix_sort(std::span<Keyed> fiber, std::span<Keyed> spare,
                                   std::size_t key_bytes) {
  for (std::size_t shift = 0; shift < 8 * key_bytes; shift += 8) {
    std::array<std::size_t, 256> places{};
    for (const Keyed& item : fiber) ++places[item.key >> shift & 255];
    if (places[fiber[0].key >> shift & 255] == fiber.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
    for (const Keyed& item : fiber) spare[places[item.key >> shift & 255]++] = item;
    std::swap(fiber, spare);
  }
  return fiber;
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
    return room[count - 1].key;
  };
  std::int64_t i = 0;
  for (; end != room.end(); ++i) *end++ = {key_at(i), i};
  for (std::uint64_t bar = cut(); i < length; ++i) {
    const std::uint64_t key = key_at(i);
    if (key >= bar) continue;  // On a tie, the earlier element comes first.
    *end++ = {key, i};
    if (end == room.end()) bar = cut();
  }
  cut();
  return room.first(count);
}

template <class T>
void sort_fiber(const ir::AxisProblem& problem, const T* values, std::int64_t* positions,
                std::byte* scratch) {
  constexpr std::int64_t kShortFiber = 64;
  const std::int64_t held = held_elements(problem);
  const std::span both(reinterpret_cast<Keyed*>(scratch), 2 * held);
  std::span fiber = both.first(held);
  const auto key_at = [values, stride = problem.inner,
                       ascends = problem.op == ir::Op::Argsort](std::int64_t i) -> std::uint64_t {
    const auto key = key_of(values[i * stride]);
    return ascends ? key : static_cast<decltype(key)>(~key);
  };
  if (held < problem.length) {
    fiber = select_first(problem.result_length, problem.length, key_at, fiber);
    std::sort(fiber.begin(), fiber.end());
  } else {
    for (std::int64_t i = 0; i < held; ++i) fiber[i] = {key_at(i), i};
    if (held <= kShortFiber) {
      std::sort(fiber.begin(), fiber.end());
    } else {
      fiber = radix_sort(fiber, both.last(held), sizeof(T));
    }
  }
  for (std::int64_t i = 0; i < problem.result_length; ++i)
    positions[i * problem.inner] = fiber[i].position;
}

}  // namespace lazuli::cpu
