// The three linear maps of Winograd's method F(4x4, 3x3), on float32 vectors along the channels.
//
// A tile of 4 x 4 results needs 6 x 6 inputs. After the maps, each of those 36 points takes one
// multiplication, where the definition takes 144 in all. Strides count bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace lazuli::cpu {

inline constexpr std::int64_t kWinogradResults = 4;
inline constexpr std::int64_t kWinogradInputs = 6;
inline constexpr std::int64_t kWinogradPoints = kWinogradInputs * kWinogradInputs;

// `count` channels, which are at least a vector.
struct WinogradTransforms {
  using Pixels = std::array<const std::byte*, kWinogradPoints>;

  // Point p goes to `to + p * point_stride`.
  void (*inputs)(const Pixels& pixels, std::int64_t count, std::byte* to,
                 std::int64_t point_stride);
  // Tap t of nine comes from `from + t * tap_stride`.
  void (*weights)(const std::byte* from, std::int64_t tap_stride, std::int64_t count, std::byte* to,
                  std::int64_t point_stride);
  // Returns whether every result is finite.
  bool (*results)(const std::byte* from, std::int64_t point_stride, std::int64_t count,
                  std::byte* to, std::int64_t row_stride, std::int64_t column_stride);
};

WinogradTransforms winograd_transforms(int vector_bytes);

}  // namespace lazuli::cpu
