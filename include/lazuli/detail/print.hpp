// How streams and `std::format` ask for the digits of an array.
#pragma once

#include <optional>
#include <string>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

struct PrintStyle {
  std::optional<int> digits = std::nullopt;  // The most after the point.
  // If it is given, every float has this notation, and all of those digits.
  std::optional<bool> is_scientific = std::nullopt;
};

std::string to_string(const NDArray& array, const PrintStyle& style);

}  // namespace lazuli::detail
#pragma GCC visibility pop
