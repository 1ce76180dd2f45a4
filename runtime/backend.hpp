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

  // One way to run a step, and its time.
  struct Trial {
    std::string implementation;
    double seconds = 0;
  };
  // Steps with the same name are tuned together. It is empty where there is nothing to tune.
  [[nodiscard]] virtual std::string tuning_name(const ir::Plan& /*plan*/,
                                                const ir::Step& /*step*/) const {
    return "";
  }
  // Times a few ways to run such a step, and returns the usual one and the one that later plans
  // get.
  [[nodiscard]] virtual std::pair<Trial, Trial> tune(const ir::Plan& /*plan*/,
                                                     const ir::Step& /*step*/) const {
    return {};
  }
};

}  // namespace lazuli::runtime
