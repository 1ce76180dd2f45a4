// The elementwise primitives: how one is recorded, and its derivative.
#pragma once

#include <optional>
#include <string_view>

#include "ir/op.hpp"
#include "lazuli/ndarray.hpp"

namespace lazuli::frontend {

// These promote and broadcast the operands, and record `op`. Errors start with `name`.
NDArray unary(std::string_view name, ir::Op op, const NDArrayOrScalar& x);
NDArray binary(std::string_view name, ir::Op op, const NDArrayOrScalar& a,
               const NDArrayOrScalar& b);
// The same for an op that rounds. It leaves integers as they are.
NDArray rounded(std::string_view name, ir::Op op, const NDArrayOrScalar& x);

// The cotangent of an operand, given the result `y` and its cotangent `g`. Nothing stands for zero.
std::optional<NDArray> unary_derivative(ir::Op op, const NDArray& x, const NDArray& y,
                                        const NDArray& g);
std::optional<NDArray> binary_derivative(ir::Op op, bool is_first, const NDArray& a,
                                         const NDArray& b, const NDArray& y, const NDArray& g);

}  // namespace lazuli::frontend
