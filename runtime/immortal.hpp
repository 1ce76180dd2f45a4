// Process-wide objects that are never destroyed, so that users' globals can outlive `main`.
#pragma once

#include <utility>

namespace lazuli::runtime {

template <class T>
struct Immortal {
  template <class... Args>
  explicit Immortal(Args&&... args) : value(std::forward<Args>(args)...) {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): a union's member is left alone.

  union {
    T value;
  };
};

}  // namespace lazuli::runtime
