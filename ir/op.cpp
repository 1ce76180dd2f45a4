#include "ir/op.hpp"

#include <limits>

namespace lazuli::ir {

bool allows(TypeRule rule, DType dtype) {
  switch (rule) {
    case TypeRule::Number: return is_integer(dtype) || is_floating(dtype);
    case TypeRule::Float: return is_floating(dtype);
    case TypeRule::Integer: return is_integer(dtype);
    case TypeRule::Bitwise: return is_integer(dtype) || dtype == DType::Bool;
    case TypeRule::UInt64: return dtype == DType::UInt64;
    case TypeRule::Accumulate: return dtype == DType::Float32 || itemsize(dtype) == 8;
    default: return kind_of(dtype) != TypeKind::Unknown;
  }
}

Op combiner(Op reduction) {
  switch (reduction) {
    case Op::Sum: return Op::Add;
    case Op::Prod: return Op::Mul;
    case Op::Max: return Op::Maximum;
    case Op::Min: return Op::Minimum;
    default: internal_error(cat(info(reduction).name, " is not a reduction"));
  }
}

Bits identity(Op reduction, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (reduction == Op::Sum || reduction == Op::Prod) return encode(reduction == Op::Prod, dtype);
  if (dtype == DType::Bool) return to_bits(reduction == Op::Min);
  return encode(reduction == Op::Min ? kInfinity : -kInfinity, dtype);  // Integers saturate.
}

}  // namespace lazuli::ir
