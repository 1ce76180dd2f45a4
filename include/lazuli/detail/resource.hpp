// The base of the values, other than arrays, that a ResourceScope closes.
#pragma once

#include <memory>

#include "lazuli/detail/opaque.hpp"

#pragma GCC visibility push(default)
namespace lazuli::detail {

// Copies share one handle, as those of an NDArray do, and assignment follows the same rule.
class Resource {
 public:
  Resource(const Resource&) = default;
  Resource(Resource&&) noexcept = default;
  Resource& operator=(Resource other) & noexcept;

  /// Releases it, for every copy of this value. Any later use throws; closing again does nothing.
  void close() noexcept;
  /// Whether it holds something that has not been closed.
  [[nodiscard]] bool is_valid() const;

 protected:
  Resource() = default;
  // Joins this thread's innermost scope.
  explicit Resource(std::shared_ptr<void> object);

 private:
  friend struct Internals;

  std::shared_ptr<ResourceHandle> handle_;
};

}  // namespace lazuli::detail
#pragma GCC visibility pop
