// The position in the user's program that recorded an op.
#pragma once

#pragma GCC visibility push(default)
namespace lazuli {

/// A file and a line. Most functions take one last: leave it out, and it is the caller's position.
/// A helper of your own can take one too and pass it on, so that errors name its caller.
class SourceLocation {
  struct Here {  // Keeps other arguments from converting to a location.
    explicit Here() = default;
  };

 public:
  /// The position of the call.
  constexpr SourceLocation(Here /*here*/ = Here(), const char* file = __builtin_FILE(),
                           int line = __builtin_LINE())
      : file_(file), line_(line) {}

  /// Another position. `file` must last until the program ends.
  static constexpr SourceLocation at(const char* file, int line) { return {Here(), file, line}; }
  /// No position.
  static constexpr SourceLocation unknown() { return at("", 0); }

  /// The path that the compiler saw; empty when unknown.
  [[nodiscard]] constexpr const char* file() const { return file_; }
  /// Counted from 1; 0 when unknown.
  [[nodiscard]] constexpr int line() const { return line_; }

 private:
  const char* file_;
  int line_;
};

}  // namespace lazuli
#pragma GCC visibility pop
