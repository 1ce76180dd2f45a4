// The derivative of each primitive op. A rule is made of ops that have rules, and is linear in the
// cotangent, so it gives higher derivatives and forward mode too.
#pragma once

#include <optional>
#include <vector>

#include "frontend/record.hpp"

namespace lazuli::frontend {

struct Application {
  const Node& traced;      // The op and its attributes.
  std::vector<NDArray> x;  // The values of its operands.
  NDArray y;               // And of its result.
};

// The cotangent of a float operand, given `g`, that of the result, and added to what its other uses
// have given `so_far`. Nothing stands for zero.
std::optional<NDArray> pull_back(const Application& op, std::size_t operand, const NDArray& g,
                                 std::optional<NDArray> so_far);

// Its parts for two classes of op.
std::optional<NDArray> pull_back_elementwise(const Application& op, std::size_t operand,
                                             const NDArray& g);
std::optional<NDArray> pull_back_contraction(const Application& op, std::size_t operand,
                                             const NDArray& g);

// Undoes a broadcast from `shape`, by summing.
NDArray sum_to(const NDArray& g, const Shape& shape);

}  // namespace lazuli::frontend
