// Arithmetic and functions of complex numbers, as formulas in their parts.
#pragma once

#include "passes/complex/real.hpp"

namespace lazuli::passes::formula {

struct Complex {
  Real x;
  Real y;
};

Complex unary(ir::Op op, const Complex& z);
Complex binary(ir::Op op, const Complex& a, const Complex& b);

}  // namespace lazuli::passes::formula
