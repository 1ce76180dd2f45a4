#include "ir/scanner.hpp"

#include <algorithm>
#include <charconv>

#include "ir/characters.hpp"
#include "ir/module.hpp"
#include "ir/print.hpp"
#include "lazuli/error.hpp"

namespace lazuli::ir {
namespace {

// The part of a long line that an error shows, on each side of its place.
constexpr std::size_t kShownBytes = 80;

template <class T, class... Format>
std::errc read_all(std::string_view text, T& value, Format... format) {
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, format...);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

Scanner::Scanner(std::string_view text, std::string file)
    : file_(std::move(file)), later_lines_(text), line_(text.substr(0, 0)), rest_(line_) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) later_lines_.remove_prefix(kByteOrderMark.size());
  if (text.substr(0, 8).find('\0') != std::string_view::npos) {
    raise_at(0, "this is UTF-16, UTF-32 or binary; IR text must be saved as UTF-8");
  }
}

bool Scanner::next_line() {
  while (!later_lines_.empty()) {
    rest_ = line_ = later_lines_.substr(0, later_lines_.find_first_of("\r\n"));
    later_lines_.remove_prefix(line_.size());
    later_lines_.remove_prefix(later_lines_.starts_with("\r\n") ? 2 : later_lines_.empty() ? 0 : 1);
    ++line_number_;
    if (peek() != 0 || rest_.starts_with('\0')) return true;
  }
  return false;
}

std::string_view Scanner::take(std::size_t length) {
  const std::string_view token = rest_.substr(0, length);
  rest_.remove_prefix(token.size());
  return token;
}

std::string_view Scanner::here() {
  take(rest_.find_first_not_of(" \t"));
  return rest_.substr(0, 0);
}

char Scanner::peek() {
  here();
  return rest_.empty() || rest_[0] == '#' ? '\0' : rest_[0];
}

bool Scanner::accept(char symbol) { return peek() == symbol && !take(1).empty(); }

void Scanner::expect(char symbol, std::string_view purpose) {
  if (!accept(symbol)) fail(here(), "expected '", symbol, "' ", purpose);
}

bool Scanner::accept_key(std::string_view key) {
  here();
  if (!rest_.starts_with(key)) return false;
  const std::string_view before = rest_;
  take(key.size());
  if (accept('=')) return true;
  rest_ = before;
  return false;
}

void Scanner::expect_end(std::string_view allowed) {
  if (peek() != 0 || rest_.starts_with('\0')) fail(here(), "expected ", allowed);
}

std::string_view Scanner::word(std::string_view what) {
  here();
  const std::string_view token =
      take(std::ranges::find_if_not(rest_, is_word_character) - rest_.begin());
  if (token.empty()) fail(token, "expected ", what);
  if (token.size() > kMaxNameBytes)
    fail(token, "a name may have at most ", kMaxNameBytes, " bytes");
  return token;
}

std::string Scanner::name(std::string_view what) {
  const std::string_view start = here();
  if (!accept('"')) return std::string(word(what));
  std::string text;
  for (std::string_view next = take(1); next != "\""; next = take(1)) {
    if (next.empty()) fail(start, "this string has no closing quote");
    if (text.size() == kMaxNameBytes)
      fail(start, "a name may have at most ", kMaxNameBytes, " bytes");
    unsigned char code = next[0];
    if (next == "\\") {
      const std::string_view escape = take(1);
      if (escape == "\"" || escape == "\\") {
        code = escape[0];
      } else if (escape != "x" || read_all(take(2), code, 16) != std::errc()) {
        fail(next, R"(the escapes are \", \\ and \x with two hexadecimal digits)");
      }
    }
    text += static_cast<char>(code);
  }
  return text;
}

std::string_view Scanner::number_token() {
  here();
  const auto belongs = [](char c) { return is_word_character(c) || c == '-' || c == '+'; };
  const std::string_view token = take(std::ranges::find_if_not(rest_, belongs) - rest_.begin());
  if (token.empty()) fail(token, "expected a number");
  return token;
}

Bits Scanner::number(std::string_view token, DType dtype) const {
  const std::string_view text =
      token.starts_with('+') && !token.starts_with("+-") ? token.substr(1) : token;
  if (dtype == DType::Bool) {
    if (text != "true" && text != "false" && text != "1" && text != "0")
      fail(token, "a bool is true or false");
    return to_bits(text == "true" || text == "1");
  }
  std::errc error{};
  Bits bits = 0;
  if (text.starts_with("0x")) {
    error = read_all(text.substr(2), bits, 16);
    if (itemsize(dtype) < sizeof(Bits) && bits >> 8 * itemsize(dtype) != 0)
      error = std::errc::result_out_of_range;
  } else {
    bits = dispatch(dtype, [&]<class T>(T) {
      std::conditional_t<std::is_class_v<T> || std::is_same_v<T, bool>, double, T> value{};
      error = read_all(text, value);
      const T rounded = convert<T>(value);
      if (std::isinf(convert<double>(rounded)) && !std::isinf(convert<double>(value))) {
        error = std::errc::result_out_of_range;
      }
      return to_bits(rounded);
    });
  }
  if (error == std::errc::result_out_of_range) fail(token, "this number does not fit ", dtype);
  if (error != std::errc()) fail(token, "this is not a number of type ", dtype);
  return bits;
}

std::int64_t Scanner::integer() {
  return from_bits<std::int64_t>(number(number_token(), DType::Int64));
}

Dims Scanner::integers() {
  expect('[', "before a list of integers");
  Dims values;
  while (!accept(']')) {
    if (values.size() == kMaxRank) fail(here(), "an array may have at most ", kMaxRank, " axes");
    values.push_back(integer());
    if (peek() != ']') expect(',', "or ']' in a list");
  }
  return values;
}

void Scanner::raise(std::string_view token, const std::string& cause) const {
  std::string note;
  bool is_quoted = false;
  for (std::size_t i = 0; i < line_.size() && (is_quoted || line_[i] != '#'); ++i) {
    if (const auto odd = odd_character(line_.substr(i))) {
      if (!is_quoted) raise_at(i, cat(odd->description, " is not allowed here; ", odd->remedy));
      if (odd->is_deceptive) note = cat(" (a name on this line has ", odd->description, ')');
      i += odd->bytes - 1;
    } else if (line_[i] == '"') {
      is_quoted = !is_quoted;
    } else if (is_quoted && line_[i] == '\\') {
      ++i;
    }
  }
  raise_at(token.data() - line_.data(), cause + note);
}

void Scanner::raise_at(std::size_t offset, const std::string& cause) const {
  const auto width = [](std::string_view text) {
    return text.size() - std::ranges::count_if(text, continues_character);
  };
  std::size_t first = offset - std::min(offset, kShownBytes);
  while (first < offset && continues_character(line_[first])) ++first;
  std::string shown(line_.substr(first, offset - first + kShownBytes));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  throw Error(cat(file_, ':', std::max(line_number_, 1), ':', width(line_.substr(0, offset)) + 1,
                  ": ", cause, "\n  ", shown, "\n  ",
                  std::string(width(line_.substr(first, offset - first)), ' '), '^'));
}

}  // namespace lazuli::ir
