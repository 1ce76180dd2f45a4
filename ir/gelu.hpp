// The constants of GELU, for the backends that generate code.
//
// With t = |x|, gelu(x) = max(x, -0) - t Q(t), where Q is the upper tail of the normal
// distribution. Nothing cancels in that, whereas 1 + erf(x / sqrt(2)) is 0 from -5.5 down. In
// float32,
//
//   Q(t) = exp(-t^2 / 2) R(t) = 2^n E(r) R(t),  with r = t^2 + n kStep and |r| <= kStep / 2,
//
// where E is a polynomial and R a ratio of two. One fused multiply-add gives r, so the rounding of
// t^2 does not reach the exponent. Both are minimax fits for the relative error, with the lowest
// coefficient first. R makes up for the digits that kStep lacks, and E for the scale of R.
#pragma once

#include <array>

namespace lazuli::ir::gelu {

// About 2 ln(2), and short enough that n times it is exact.
inline constexpr float kStep = 0x1.62e4p0F;
// 2^n is built as 2^(n + kLift), so that it is normal even where the result is subnormal.
inline constexpr int kLift = 32;
// Here the exponent field of that power is 0. So a large operand does not underflow, which is slow.
inline constexpr float kLargest = 14.8466F;
// Adding this to a small float rounds it to an integer, and leaves that field in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127 + kLift;

// Their highest coefficient is 1, and is left out.
inline constexpr std::array kNumerator{517227.38F, 340460.5F, 105824.85F, 13692.257F};
inline constexpr std::array kDenominator{30.088709F, 43.812817F, 26.070553F, 7.689488F};

inline constexpr std::array kExponential = [] {
  std::array fit{2.908654e-05F,   -1.4543294e-05F, 3.6357503e-06F,
                 -6.0600576e-07F, 7.619904e-08F,   -7.542261e-09F};
  for (float& coefficient : fit) coefficient /= 1ULL << kLift;
  return fit;
}();

// For float64: an operand whose tail is 0, and sqrt(1/2) as the sum of two numbers.
inline constexpr double kLargestWide = 40;
inline constexpr double kSqrtHalf = 0x1.6a09e667f3bcdp-1;
inline constexpr double kSqrtHalfRest = -0x1.bdd3413b26456p-55;

}  // namespace lazuli::ir::gelu
