// Errors that also say what kind of fault they are, for a language with an exception for each.
#pragma once

#include <system_error>

#include "ir/message.hpp"
#include "lazuli/error.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

// Any other error is about a value.
enum class Fault : std::uint8_t { Type, Index, Axis, Overflow, Matrix, Interrupt, Internal };

class FaultError : public Error {
 public:
  FaultError(Fault kind, const std::string& message) : Error(message), fault(kind) {}
  Fault fault;
};

class SystemError : public Error {
 public:
  SystemError(std::error_code given, const std::string& message) : Error(message), code(given) {}
  std::error_code code;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop

namespace lazuli {

using detail::Fault;

template <class... Parts>
[[noreturn]] void fail_at(const Site& site, Fault fault, const Parts&... parts) {
  throw detail::FaultError(fault, site.message(cat(parts...)));
}

// The system has refused something for this file.
[[noreturn]] inline void fail_at(const Site& site, std::error_code code, std::string_view file) {
  throw detail::SystemError(code, site.message(cat(file, ": ", code.message())));
}

}  // namespace lazuli
