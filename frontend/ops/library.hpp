// Records the ops of ir/library.hpp, for the public functions and for their rules. Operands already
// have a type that those take. Empty ones need no call.
#pragma once

#include <vector>

#include "ir/op.hpp"
#include "lazuli/ndarray.hpp"

namespace lazuli::frontend {

// float32, float64, complex64 or complex128.
DType library_type(DType dtype);

NDArray call_library(ir::Op op, const ir::Attributes& attributes, const NDArray& a);
// The leading axes broadcast.
NDArray solve_by(ir::Op op, const ir::Attributes& attributes, const NDArray& a, const NDArray& b);
std::vector<NDArray> factorize(ir::Op op, const ir::Attributes& attributes, const NDArray& a);

NDArray adjoint(const NDArray& a);
// With the shape, the type and the device of `a`.
NDArray identity_like(const NDArray& a);

}  // namespace lazuli::frontend
