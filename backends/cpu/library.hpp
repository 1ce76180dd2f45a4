// A library that can take over some of the CPU's matmuls and convolutions, as oneDNN does.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "ir/contraction.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::cpu {

// It lives for as long as the process does, and any thread may call it.
class Library {
 public:
  virtual ~Library() = default;

  // The backend's name in reports.
  [[nodiscard]] virtual std::string_view name() const = 0;

  // What it would cost if it had a kernel. Unlike `cost`, this is quick.
  [[nodiscard]] virtual double least_cost(const ir::Contraction& problem) const = 0;
  // In the unit of ir::Choice. Nothing if it has no fast kernel for exactly this problem.
  [[nodiscard]] virtual std::optional<double> cost(const ir::Contraction& problem,
                                                   int threads) const = 0;
  // How many of the post-ops it should run. Generated code runs the others afterwards, in a second
  // pass over the result, which is worth its compile time for speed alone if `is_large`.
  [[nodiscard]] virtual std::size_t own_post_ops(const ir::Contraction& problem,
                                                 bool is_large) const = 0;

  // Tells it of all that one plan will ask it to compile.
  virtual void expect(std::span<const ir::Contraction* const> problems) const = 0;
  // Requires a cost.
  [[nodiscard]] virtual std::unique_ptr<runtime::Kernel> compile(const ir::Contraction& problem,
                                                                 int threads) const = 0;
};

}  // namespace lazuli::cpu
