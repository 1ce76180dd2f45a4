// `std::format` of arrays, where the standard library has it. `{}` is `to_string`, and `{:.3}`,
// `{:.3f}` and `{:.3e}` give the digits after the point.
#pragma once

#include <version>

#ifdef __cpp_lib_format
#include <algorithm>
#include <format>
#include <optional>

#include "lazuli/detail/print.hpp"

template <>
struct std::formatter<lazuli::NDArray> {
  constexpr auto parse(std::format_parse_context& context) {
    const auto* next = context.begin();
    const auto is_between = [&](char low, char high) {
      return next != context.end() && *next >= low && *next <= high;
    };
    if (is_between('.', '.')) {
      for (++next; is_between('0', '9'); ++next)
        style.digits = std::min(10 * style.digits.value_or(0) + (*next - '0'), 1000);
    }
    if (is_between('e', 'f')) style.is_scientific = *next++ == 'e';
    if (next != context.end() && *next != '}')
      throw std::format_error("an array's format is {}, or has a precision, and f or e");
    return next;
  }

  auto format(const lazuli::NDArray& array, auto& context) const {
    return std::ranges::copy(lazuli::detail::to_string(array, style), context.out()).out;
  }

  lazuli::detail::PrintStyle style;
};
#endif
