// Ops on complex numbers that are recorded as work on their parts.
#pragma once

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// A comparison for equality, or arithmetic with a real operand. That is not given an imaginary part
// of 0, which would cost work, and would make a NaN of an infinity. Null for any other op.
NodePtr record_by_parts(ir::Op op, const NDArrayOrScalar& a, const NDArrayOrScalar& b, DType dtype,
                        Device device);

NDArray complex_power(const NDArray& z, double exponent);
// The product, and the running product, along an axis.
NDArray complex_product(NDArray z, std::int64_t axis);
NDArray complex_running_product(NDArray z, std::int64_t axis);

// It is real, and needs no root.
NDArray squared_magnitude(const NDArray& x);

}  // namespace lazuli::frontend
