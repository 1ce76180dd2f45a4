#include "ir/op.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace lazuli::ir {

DType operand_type(TypeRule rule, std::size_t operand) {
  if (rule == TypeRule::Select && operand == 0) return DType::Bool;
  const bool is_index =
      (rule == TypeRule::Index || rule == TypeRule::WideIndex || rule == TypeRule::Offsets) &&
      operand == 1;
  return is_index ? DType::Int64 : DType::Unknown;
}

DType result_type(TypeRule rule) {
  return rule == TypeRule::Compare ? DType::Bool
         : rule == TypeRule::Order ? DType::Int64
                                   : DType::Unknown;
}

bool allows(TypeRule rule, DType dtype) {
  if (is_complex(dtype)) return false;
  switch (rule) {
    case TypeRule::Number: return is_integer(dtype) || is_floating(dtype);
    case TypeRule::Float: return is_floating(dtype);
    case TypeRule::Integer: return is_integer(dtype);
    case TypeRule::Bitwise: return is_integer(dtype) || dtype == DType::Bool;
    case TypeRule::UInt64: return dtype == DType::UInt64;
    case TypeRule::Join: return dtype == DType::Float32 || dtype == DType::Float64;
    case TypeRule::Part: return false;
    case TypeRule::Offsets:
    case TypeRule::Accumulate: return dtype == DType::Float32 || itemsize(dtype) == 8;
    case TypeRule::WideIndex: return itemsize(dtype) >= 4;
    default: return kind_of(dtype) != TypeKind::Unknown;
  }
}

bool takes_complex(Op op) {
  using enum Op;
  static constexpr std::array kOps{
      Input,   Copy,  StopGradient, Neg,   Sqrt,   Exp,     Exp2,       Expm1, Log,  Log2,
      Log10,   Log1p, Sin,          Cos,   Tan,    Asin,    Acos,       Atan,  Sinh, Cosh,
      Tanh,    Asinh, Acosh,        Atanh, Add,    Sub,     Mul,        Div,   Pow,  Where,
      Complex, Real,  Imag,         Sum,   Cumsum, Scatter, ScatterAdd, Matmul};
  const OpClass kind = class_of(op);
  return kind == OpClass::View || kind == OpClass::Gather || kind == OpClass::Assemble ||
         kind >= OpClass::Segments || std::ranges::count(kOps, op) > 0;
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
