// The exceptions that lazuli throws.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace lazuli {

/// The base of every exception that lazuli throws, except the heap's own `std::bad_alloc`.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Work that does not fit a scope's `memory_limit`, or the machine.
class OutOfMemory : public Error {
 public:
  /// An error about a request for `bytes_needed` more bytes.
  OutOfMemory(const std::string& message, std::size_t bytes_needed)
      : Error(message), bytes_needed_(bytes_needed) {}

  /// The bytes that the work needed, beyond those already in use.
  [[nodiscard]] std::size_t bytes_needed() const { return bytes_needed_; }

 private:
  std::size_t bytes_needed_;
};

}  // namespace lazuli
#pragma GCC visibility pop
