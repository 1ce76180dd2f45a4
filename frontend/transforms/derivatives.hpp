// The derivative of each primitive op. A rule is made of ops that have rules, and is linear in the
// cotangent, so it gives higher derivatives and forward mode too. A complex number counts as two
// real ones: the parts of its cotangent are the cotangents of its parts.
#pragma once

#include <optional>
#include <vector>

#include "frontend/lazy/record.hpp"

namespace lazuli::frontend {

struct Application {
  const Node& traced;      // The op and its attributes.
  std::vector<NDArray> x;  // The values of its operands.
  NDArray y;               // And of its result.
};

// A rule gives the cotangent of a float operand, given `g`, that of the result. Nothing stands for
// zero. There is one for each class of op, and rules.cpp says which.
using PullBack = std::optional<NDArray>(const Application& op, std::size_t operand,
                                        const NDArray& g);
PullBack pull_back_elementwise;
PullBack pull_back_view;
PullBack pull_back_reduction;
PullBack pull_back_assembly;
PullBack pull_back_scan;
PullBack pull_back_scatter;
PullBack pull_back_contraction;
PullBack pull_back_collective;
PullBack pull_back_segments;
PullBack pull_back_library;
// The same for a factorisation of `a`, given the cotangents of its results.
std::optional<NDArray> pull_back_factors(const Node& traced, const NDArray& a,
                                         const std::vector<NDArray>& results,
                                         const std::vector<std::optional<NDArray>>& cotangents);

// Parts of those, in product_derivatives.cpp.
NDArray pull_back_prod(const Application& op, const NDArray& g);
NDArray pull_back_cumprod(const Application& op, const NDArray& g);

// The elements that tie for a maximum or a minimum share `g` equally. If the result is NaN, then no
// element loses and none wins, and each gets NaN.
NDArray shared_by_winners(const NDArray& loses, const NDArray& winners, const NDArray& g);

// `others`, the product of all factors but `own`. Where that has left the range of floats on its
// way and `product` has not, it is found by division.
NDArray without_overflow(const NDArray& others, const NDArray& own, const NDArray& product);

// Undoes a broadcast from `shape`, by summing.
NDArray sum_to(const NDArray& g, const Shape& shape);

}  // namespace lazuli::frontend
