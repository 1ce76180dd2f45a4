#include "ir/op.hpp"

#include <limits>

namespace lazuli::ir {

DType operand_type(TypeRule rule, std::size_t operand) {
  if (rule == TypeRule::Select && operand == 0) return DType::Bool;
  const bool is_index = (rule == TypeRule::Index || rule == TypeRule::WideIndex) && operand == 1;
  return is_index ? DType::Int64 : DType::Unknown;
}

DType result_type(TypeRule rule) {
  return rule == TypeRule::Compare ? DType::Bool
         : rule == TypeRule::Order ? DType::Int64
                                   : DType::Unknown;
}

bool allows(TypeRule rule, DType dtype) {
  switch (rule) {
    case TypeRule::Number: return is_integer(dtype) || is_floating(dtype);
    case TypeRule::Float: return is_floating(dtype);
    case TypeRule::Integer: return is_integer(dtype);
    case TypeRule::Bitwise: return is_integer(dtype) || dtype == DType::Bool;
    case TypeRule::UInt64: return dtype == DType::UInt64;
    case TypeRule::Accumulate: return dtype == DType::Float32 || itemsize(dtype) == 8;
    case TypeRule::WideIndex: return itemsize(dtype) >= 4;
    default: return kind_of(dtype) != TypeKind::Unknown;
  }
}

Op combiner(Op reduction) {
  switch (reduction) {
    case Op::Sum:
    case Op::Cumsum:
    case Op::ScatterAdd: return Op::Add;
    case Op::Prod:
    case Op::Cumprod:
    case Op::ScatterMul: return Op::Mul;
    case Op::Max:
    case Op::ScatterMax: return Op::Maximum;
    case Op::Min:
    case Op::ScatterMin: return Op::Minimum;
    default: internal_error(cat(info(reduction).name, " is not a reduction"));
  }
}

Bits identity(Op reduction, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Op op = combiner(reduction);
  if (op == Op::Add || op == Op::Mul) return encode(op == Op::Mul, dtype);
  if (dtype == DType::Bool) return to_bits(op == Op::Minimum);
  return encode(op == Op::Minimum ? kInfinity : -kInfinity, dtype);  // Integers saturate.
}

}  // namespace lazuli::ir
