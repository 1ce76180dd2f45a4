// Building text and error messages, the same in any locale.
#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ir/size.hpp"
#include "lazuli/dtype.hpp"
#include "lazuli/shape.hpp"
#include "lazuli/source_location.hpp"

namespace lazuli {

inline void append(std::string& out, std::string_view text) { out += text; }
void append(std::string& out, const Shape& shape);
void append(std::string& out, DType dtype);
// Without the file's folders: "model.cpp:31".
void append(std::string& out, SourceLocation where);

template <class T>
  requires std::is_arithmetic_v<T>
void append(std::string& out, T value) {
  if constexpr (std::is_same_v<T, char>) {
    out += value;
  } else if constexpr (std::is_same_v<T, bool>) {
    out += value ? "true" : "false";
  } else {
    char digits[32];
    out.append(digits, std::to_chars(digits, digits + sizeof(digits), value).ptr);
  }
}

template <std::same_as<ir::Size> T>
void append(std::string& out, T size) {
  append(out, static_cast<std::int64_t>(size));
}

template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

// What `text_of` gives for each item, with `separator` between them.
template <class Range, class TextOf = std::identity>
std::string join(const Range& items, std::string_view separator, TextOf text_of = {}) {
  std::string out;
  std::string_view before;
  for (const auto& item : items) {
    out += std::exchange(before, separator);
    append(out, std::invoke(text_of, item));
  }
  return out;
}

// A copy that is never freed, for a source location to point at.
const char* intern(const std::string& file);

std::string hexadecimal(std::uint64_t value);

// Such as "1.5 MiB".
std::string format_bytes(std::size_t bytes);

// A user's call: what an error names.
struct Site {
  std::string_view op;
  SourceLocation where = SourceLocation::unknown();

  // "op: cause, at file:line".
  [[nodiscard]] std::string message(std::string_view cause) const;
  [[noreturn]] void raise(std::string_view cause) const;

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    raise(cat(parts...));
  }
};

// Reports a broken invariant: a fault of lazuli, not of its user.
[[noreturn]] void internal_error(std::string_view what);

}  // namespace lazuli
