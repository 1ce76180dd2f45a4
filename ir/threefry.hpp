// The constants of Threefry-2x32 (Salmon, Moraes, Dror and Shaw, SC 2011).
#pragma once

#include <array>
#include <cstdint>

#include "ir/op.hpp"

namespace lazuli::ir {

inline constexpr int kThreefryRounds = 20;
inline constexpr std::array<int, 8> kThreefryRotations{13, 15, 26, 6, 17, 29, 16, 24};
inline constexpr std::uint32_t kThreefryParity = 0x1BD11BDA;

// Spells the op out in additions, shifts and exclusive ors of 32-bit words.
InstrId expand_threefry(InstrBuilder& builder, DType dtype, std::span<const InstrId> operands);

}  // namespace lazuli::ir
