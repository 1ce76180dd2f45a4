#include "ir/characters.hpp"

#include <algorithm>
#include <bit>

#include "ir/message.hpp"

namespace lazuli::ir {
namespace {

struct Range {
  char32_t first;
  char32_t last;
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view kDelete = "delete it";
constexpr std::string_view kSpace = "write a plain space";
constexpr std::string_view kLineBreak = "write a plain line break";
constexpr std::string_view kQuote = "write a straight \"";
constexpr std::string_view kMinus = "write a plain -";
constexpr std::string_view kRetype = "type it again in ASCII";

// The first range that fits counts.
constexpr Range kDeceptive[] = {
    {0x0000, 0x0000, "a null character", "delete it; part of the text may be UTF-16"},
    {0x000C, 0x000C, "a form feed", kDelete},
    {0x001B, 0x001B, "a terminal's escape character", kDelete},
    {0x0085, 0x0085, "a next-line character", kLineBreak},
    {0x0000, 0x009F, "an invisible control character", kDelete},
    {0x00A0, 0x00A0, "a non-breaking space", kSpace},
    {0x00AB, 0x00AB, "an angle quote", kQuote},
    {0x00AD, 0x00AD, "a soft hyphen", kDelete},
    {0x00BB, 0x00BB, "an angle quote", kQuote},
    {0x034F, 0x034F, "an invisible joiner", kDelete},
    {0x0300, 0x036F, "a combining accent", kDelete},
    {0x037E, 0x037E, "a Greek question mark", kRetype},
    {0x0370, 0x03FF, "a Greek letter", kRetype},
    {0x0400, 0x04FF, "a Cyrillic letter", kRetype},
    {0x061C, 0x061C, "an invisible mark of direction", kDelete},
    {0x115F, 0x1160, "an invisible filler", kDelete},
    {0x1680, 0x1680, "an Ogham space", kSpace},
    {0x180B, 0x180F, "an invisible Mongolian separator", kDelete},
    {0x2002, 0x2002, "an en space", kSpace},
    {0x2003, 0x2003, "an em space", kSpace},
    {0x2007, 0x2007, "a non-breaking figure space", kSpace},
    {0x2009, 0x2009, "a thin space", kSpace},
    {0x2000, 0x200A, "a typographic space", kSpace},
    {0x200B, 0x200B, "a zero-width space", kDelete},
    {0x200C, 0x200C, "a zero-width non-joiner", kDelete},
    {0x200D, 0x200D, "a zero-width joiner", kDelete},
    {0x200E, 0x200E, "a left-to-right mark", kDelete},
    {0x200F, 0x200F, "a right-to-left mark", kDelete},
    {0x2010, 0x2011, "a typographic hyphen", kMinus},
    {0x2013, 0x2013, "an en dash", kMinus},
    {0x2014, 0x2014, "an em dash", kMinus},
    {0x2012, 0x2015, "a typographic dash", kMinus},
    {0x2018, 0x201F, "a curly quote", kQuote},
    {0x2028, 0x2028, "a line separator", kLineBreak},
    {0x2029, 0x2029, "a paragraph separator", kLineBreak},
    {0x202A, 0x202E, "an invisible mark of direction", kDelete},
    {0x202F, 0x202F, "a narrow non-breaking space", kSpace},
    {0x2032, 0x2033, "a prime", kQuote},
    {0x205F, 0x205F, "a mathematical space", kSpace},
    {0x2060, 0x2060, "a zero-width word joiner", kDelete},
    {0x2061, 0x206F, "an invisible formatting character", kDelete},
    {0x2212, 0x2212, "a typographic minus sign", kMinus},
    {0x2800, 0x2800, "a blank Braille pattern", kSpace},
    {0x3000, 0x3000, "an ideographic space", kSpace},
    {0x3164, 0x3164, "an invisible filler", kDelete},
    {0xFB00, 0xFB06, "a ligature", kRetype},
    {0xFE00, 0xFE0F, "an invisible variation selector", kDelete},
    {0xFEFF, 0xFEFF, "a byte-order mark", kDelete},
    {0xFF01, 0xFF5E, "a full-width character", kRetype},
    {0xFFFD, 0xFFFD, "the mark of a character that was lost in a conversion", kRetype},
    {0xE0000, 0xE0FFF, "an invisible tag or selector", kDelete},
};

std::string upper_hexadecimal(std::uint32_t value, std::size_t digits) {
  std::string text = hexadecimal(value);
  for (char& digit : text) digit = digit >= 'a' ? static_cast<char>(digit - 'a' + 'A') : digit;
  return std::string(digits - std::min(digits, text.size()), '0') + text;
}

}  // namespace

std::optional<OddCharacter> odd_character(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first == '\t' || (first >= ' ' && first <= '~')) return std::nullopt;

  // In UTF-8, the leading ones of the first byte count the bytes, and each other byte has six bits.
  const std::size_t ones = std::countl_one(first), bytes = std::max<std::size_t>(ones, 1);
  bool is_valid = ones != 1 && ones <= 4 && bytes <= text.size();
  char32_t code = first & (0x7FU >> ones);
  for (std::size_t i = 1; is_valid && i < bytes; ++i) {
    is_valid = (text[i] & 0xC0) == 0x80;
    code = code << 6 | (text[i] & 0x3FU);
  }
  if (!is_valid) {
    const std::string_view guess = first == 0xA0 ? " (a non-breaking space in Latin-1)" : "";
    return OddCharacter{1, cat("the byte 0x", upper_hexadecimal(first, 2), guess),
                        "save the text as UTF-8", true};
  }
  const std::string number = "U+" + upper_hexadecimal(code, 4);
  for (const Range& range : kDeceptive) {
    if (code >= range.first && code <= range.last)
      return OddCharacter{bytes, cat(range.name, " (", number, ')'), cat(range.remedy), true};
  }
  return OddCharacter{bytes, "the character " + number,
                      "only comments and names in double quotes may go beyond ASCII", false};
}

}  // namespace lazuli::ir
