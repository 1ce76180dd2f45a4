// What a device implements: it answers the passes' questions, and makes kernels.
#pragma once

#include "ir/target.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::runtime {

// It lives for as long as one plan takes to build. Its kernels outlive it.
class Backend : public ir::Target {
 public:
  using Target::Target;

  // A kernel for each of these steps, by the method that the step records.
  [[nodiscard]] virtual Kernels compile(const ir::Plan& plan,
                                        std::span<const std::size_t> steps) const = 0;
};

}  // namespace lazuli::runtime
