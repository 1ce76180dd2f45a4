// The exponents for which a power is computed by multiplying.
#pragma once

#include <cmath>

#include "lazuli/dtype.hpp"

namespace lazuli::ir {

// `power` records such a number as a constant, where any other is a parameter of the plan.
inline bool is_small_power(double exponent, DType dtype) {
  constexpr double kLargest = 16;
  const double unit = is_floating(dtype) ? 0.5 : 1;
  return std::abs(exponent) <= kLargest && std::fmod(exponent, unit) == 0 &&
         (is_floating(dtype) ? exponent != 0 : exponent > 0);
}

}  // namespace lazuli::ir
