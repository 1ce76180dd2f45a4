// The user's call that this thread is in: errors name it, and new nodes get its source line.
#pragma once

#include <optional>

#include "ir/fault.hpp"
#include "ir/message.hpp"
#include "lazuli/ndarray.hpp"
#include "runtime/attempt.hpp"
#include "runtime/float_mode.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

// Marks a call of the public API. When ops are built from other ops, the outermost call is the one
// that errors name, and whose line the nodes get. It also gives the thread the default
// floating-point mode.
class Operation {
 public:
  Operation(std::string_view name, SourceLocation where);
  // A number's position may be far from the op: it can be an argument of a compiled function.
  Operation(std::string_view name, const NDArrayOrScalar& a, const NDArrayOrScalar& b);
  Operation(std::string_view name, const NDArrayOrScalar& a);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  static const Site& site();

 private:
  Site site_;
  // Only the outermost has these.
  std::optional<runtime::Attempt> attempt_;
  std::optional<runtime::DefaultFloatMode> mode_;
};

// One that reads or writes a file, whose failure need not be that of a rank's step.
class FileOperation {
 public:
  using enum runtime::Attempt::File;
  FileOperation(runtime::Attempt::File use, std::string_view name, SourceLocation where)
      : attempt_(use), operation_(name, where) {}

 private:
  runtime::Attempt attempt_;
  Operation operation_;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop

namespace lazuli::frontend {

using detail::FileOperation;
using detail::Operation;

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  Operation::site().fail(parts...);
}

template <class... Parts>
[[noreturn]] void fail(Fault fault, const Parts&... parts) {
  fail_at(Operation::site(), fault, parts...);
}

}  // namespace lazuli::frontend
