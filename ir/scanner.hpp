// Reads the tokens of IR text, a line at a time, and points at the place of an error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ir/dims.hpp"
#include "ir/numeric.hpp"

namespace lazuli::ir {

// Each token is a view of the text, so it knows its own position.
class Scanner {
 public:
  Scanner(std::string_view text, std::string file);

  // Moves to the next line that has a token. False at the end of the text.
  bool next_line();
  [[nodiscard]] int line_number() const { return line_number_; }
  // An empty token at the next character that is not a space.
  std::string_view here();
  // That character; 0 at the end of the line, or at a comment.
  char peek();

  bool accept(char symbol);
  void expect(char symbol, std::string_view purpose);
  // Accepts `key=`.
  bool accept_key(std::string_view key);
  void expect_end(std::string_view allowed);

  // Letters, digits, _ and dots. `what` is for the message if there are none.
  std::string_view word(std::string_view what);
  // A word, or a string in double quotes.
  std::string name(std::string_view what);
  // The characters of a number, which `number` reads once its type is known.
  std::string_view number_token();
  [[nodiscard]] Bits number(std::string_view token, DType dtype) const;
  std::int64_t integer();
  // [1, 2, 3]
  Dims integers();

  // Throws "file:line:column: cause", with the line and a caret under `token`. A character that is
  // not allowed on the line is reported in its place, since it may be what splits a token.
  template <class... Parts>
  [[noreturn]] void fail(std::string_view token, const Parts&... cause) const {
    raise(token, cat(cause...));
  }

 private:
  [[noreturn]] void raise(std::string_view token, const std::string& cause) const;
  [[noreturn]] void raise_at(std::size_t offset, const std::string& cause) const;
  std::string_view take(std::size_t length);

  std::string file_;
  std::string_view later_lines_;
  std::string_view line_;
  std::string_view rest_;  // Of the line.
  int line_number_ = 0;
};

}  // namespace lazuli::ir
