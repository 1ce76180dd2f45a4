// The inverse error function, which neither the C library, SLEEF nor OpenCL has.
#pragma once

#include "ir/instr_builder.hpp"

namespace lazuli::ir {

// By Newton's method, for the reference interpreter.
double erfinv(double x);

InstrId expand_erfinv(InstrBuilder& builder, DType dtype, std::span<const InstrId> operands);

}  // namespace lazuli::ir
