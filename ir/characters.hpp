// Names the characters that cannot be seen, or that pass for others, so that an error can say why a
// line which looks right is wrong. They come with text from web pages and word processors.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace lazuli::ir {

struct OddCharacter {
  std::size_t bytes;
  std::string description;  // Such as "a non-breaking space (U+00A0)".
  std::string remedy;       // Such as "write a plain space".
  bool is_deceptive;        // False for one that shows as what it is, such as an accented letter.
};

// The character that starts a text which is not empty, unless it is a tab or printable ASCII.
std::optional<OddCharacter> odd_character(std::string_view text);

}  // namespace lazuli::ir
