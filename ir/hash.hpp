// Hashing lists of integers.
#pragma once

#include <bit>
#include <cstdint>

namespace lazuli::ir {

template <class Words>
std::uint64_t hash_words(const Words& words, std::uint64_t hash = 0) {
  constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  for (const auto word : words) {
    hash = (std::rotl(hash, 27) ^ static_cast<std::uint64_t>(word)) * kGoldenRatio + 1;
  }
  return hash;
}

}  // namespace lazuli::ir
