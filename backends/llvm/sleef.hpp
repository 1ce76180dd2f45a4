// Calls of SLEEF, for the functions that are not inlined.
#pragma once

#include "backends/llvm/number.hpp"

namespace lazuli::jit {

// A unary op ignores `b`.
Number call_sleef(VectorBuilder& builder, ir::Op op, const Number& a, const Number& b);

}  // namespace lazuli::jit
