// Types, casts and arithmetic. Conditions are written with ?:, which means the same on scalars and
// on vectors, provided that the values compared are as wide as those chosen.
#include <ranges>

#include "backends/opencl/vectors.hpp"
#include "ir/gelu.hpp"

namespace lazuli::ocl {
namespace {

using ir::Op;
using ir::TypeKind;

DType unsigned_type(DType dtype) {
  return ir::find_dtype(TypeKind::Unsigned, itemsize(register_type(dtype)));
}
DType signed_type(DType dtype) {
  return ir::find_dtype(TypeKind::Signed, itemsize(register_type(dtype)));
}

std::string_view infix(Op op) {
  switch (op) {
    case Op::Add: return " + ";
    case Op::Sub: return " - ";
    case Op::Mul: return " * ";
    case Op::Div: return " / ";
    case Op::And: return " & ";
    case Op::Or: return " | ";
    case Op::Xor: return " ^ ";
    case Op::Eq: return " == ";
    case Op::Ne: return " != ";
    case Op::Lt: return " < ";
    case Op::Le: return " <= ";
    default: return "";
  }
}

// Rounding to odd keeps the knowledge that a value was inexact, so a second rounding is right.
constexpr std::string_view kToOddFloat = R"(float$N $name($T x) {
  const float$N cut = convert_float$N_rtz(x);
  return as_float$N(as_int$N(cut) | (convert_int$N(convert_$T(cut) != x) & 1));
})";

constexpr std::string_view kRealRemainder = R"($T $name($T a, $T b) {
  const $T rest = fmod(a, b);
  return rest == 0 ? copysign(($T)(0), b) : (b < 0) != (rest < 0) ? rest + b : rest;
})";

constexpr std::string_view kRealFloorDivide = R"($T $name($T a, $T b) {
  const $T rest = fmod(a, b);
  const $T ratio = (a - rest) / b;
  const $T near = rest != 0 && (b < 0) != (rest < 0) ? ratio - 1 : ratio;
  const $T whole = floor(near);
  return b == 0 ? a / b : near == 0 ? copysign(($T)(0), a / b) : 2 * (near - whole) > 1 ? whole + 1 : whole;
})";

// PoCL 7.1 gets the small lanes of a vector wrong if another lane is large.
constexpr std::string_view kPeriodic = R"($T $name($T x) {
  const int$N is_small = fabs(x) < 0x1p23f;
  const $T of_small = $function(is_small ? x : ($T)(0));
  if (all(is_small)) return of_small;
  return is_small ? of_small : $function(x);
})";

// A driver may stop an ulp short of 1, and then `1 + tanh(x)` would never reach 0.
constexpr std::string_view kTanh = R"($T $name($T x) {
  return fabs(x) > 10 ? copysign(($T)(1), x) : tanh(x);
})";

// See ir/gelu.hpp.
constexpr std::string_view kGelu = R"($T $name($T x) {
  const $T t = fabs(x) > $largest ? $largest : fabs(x);
  const $T ratio = $numerator / $denominator;
  const $T rounded = fma(t * t, $inverse, $rounder);
  const $T r = fma(t, t, (rounded - $rounder) * $step);
  return fma(-t * as_$T(as_$U(rounded) << 23) * ratio, $exponential, x < 0 ? -($T)(0) : x);
})";

// Rounding z by d changes erfc(z) by a factor of about 1 + 2 z d, which is taken out again.
constexpr std::string_view kWideGelu = R"($T $name($T x) {
  const $T t = fabs(x) > $largest ? $largest : fabs(x);
  const $T z = t * $root;
  const $T lost = fma(t, $rest, fma(t, $root, -z));
  return fma(t * (z * lost - 0.5), erfc(z), x < 0 ? -($T)(0) : x);
})";

std::string gelu_definition(const Vectors& vectors, DType dtype) {
  using namespace ir::gelu;
  const auto number = [&](double value) {
    return vectors.constant(ir::encode(value, dtype), dtype);
  };
  if (dtype == DType::Float64) {
    return substitute(std::string(kWideGelu), {{"$largest", number(kLargestWide)},
                                               {"$root", number(kSqrtHalf)},
                                               {"$rest", number(kSqrtHalfRest)}});
  }
  const auto polynomial = [&](char x, std::span<const float> lower, float top) {
    std::string sum = number(top);
    for (const float coefficient : lower | std::views::reverse)
      sum = cat("fma(", sum, ", ", x, ", ", number(coefficient), ')');
    return sum;
  };
  return substitute(
      std::string(kGelu),
      {{"$largest", number(kLargest)},
       {"$numerator", polynomial('t', kNumerator, 1)},
       {"$denominator", polynomial('t', kDenominator, 1)},
       {"$inverse", number(-1 / kStep)},
       {"$rounder", number(kRounder)},
       {"$step", number(kStep)},
       {"$exponential", polynomial('r', std::span(kExponential).first<5>(), kExponential.back())}});
}

// Dividing by 0, or the lowest integer by -1, may trap, so neither reaches the instruction.
constexpr std::string_view kSignedFmod = R"($T $name($T a, $T b) {
  return a % (b == 0 || b == -1 ? ($T)(1) : b);
})";

constexpr std::string_view kSignedRemainder = R"($T $name($T a, $T b) {
  const $T rest = a % (b == 0 || b == -1 ? ($T)(1) : b);
  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
})";

constexpr std::string_view kSignedFloorDivide = R"($T $name($T a, $T b) {
  const $T divisor = b == 0 || b == -1 ? ($T)(1) : b;
  const $T cut = a / divisor;
  const $T floored = cut * divisor != a && (a ^ divisor) < 0 ? cut - 1 : cut;
  return b == 0 ? ($T)(0) : b == -1 ? as_$T(-as_$U(a)) : floored;
})";

constexpr std::string_view kIntegerPower = R"($T $name($T base, $T exponent) {
  $U result = 1;
  $U factor = as_$U(base);
  for ($U left = as_$U(exponent); $any(left != 0); left >>= 1, factor *= factor) {
    result = (left & 1) != 0 ? result * factor : result;
  }
  return exponent < 0 && abs(base) != 1 ? ($T)(0) : as_$T(result);
})";

}  // namespace

DType register_type(DType dtype) {
  if (itemsize(dtype) >= 4) return dtype;
  return is_floating(dtype)                         ? DType::Float32
         : ir::kind_of(dtype) == TypeKind::Unsigned ? DType::UInt32
                                                    : DType::Int32;
}

std::string memory_type(DType dtype) {
  const std::size_t bytes = itemsize(dtype);
  if (is_floating(dtype) && bytes >= 4) return bytes == 4 ? "float" : "double";
  return cat(ir::is_signed(dtype) ? "" : "u", bytes == 1   ? "char"
                                              : bytes == 2 ? "short"
                                              : bytes == 4 ? "int"
                                                           : "long");
}

std::string Vectors::type(DType dtype) const {
  return memory_type(register_type(dtype)) + suffix();
}

std::string Vectors::define(std::string_view name, DType dtype, std::string_view definition) const {
  std::string full = cat(name, '_', dtype, width_ > 1 ? "x" : "", suffix());
  std::string text = substitute(std::string(definition), {{"$name", full},
                                                          {"$T", type(dtype)},
                                                          {"$U", type(unsigned_type(dtype))},
                                                          {"$E", memory_type(dtype)},
                                                          {"$M", memory_type(dtype) + suffix()},
                                                          {"$N", suffix()},
                                                          {"$any", width_ > 1 ? "any" : ""}});
  return helpers_->add(std::move(full), std::move(text));
}

std::string Vectors::convert(DType to, const std::string& value, std::string_view mode) const {
  return cat("convert_", memory_type(to), suffix(), mode, '(', value, ')');
}

std::string Vectors::reinterpret(DType to, const std::string& value) const {
  return cat("as_", type(to), '(', value, ')');
}

std::string Vectors::splat(DType dtype, const std::string& scalar) const {
  return cat('(', type(dtype), ")(", scalar, ')');
}

// As bits, since decimal text can lose digits. The comment is for people.
std::string Vectors::constant(ir::Bits bits, DType dtype) const {
  const DType wide = register_type(dtype);
  const ir::Bits wide_bits = ir::convert_bits(bits, dtype, wide);
  if (wide_bits == 0 || (!is_floating(dtype) && wide_bits >> 31 == 0))
    return splat(dtype, cat(wide_bits));
  return splat(
      dtype, cat("as_", memory_type(wide), "(0x", hexadecimal(wide_bits),
                 itemsize(wide) == 8 ? "UL" : "U", ") /* ", ir::format_number(bits, dtype), " */"));
}

std::string Vectors::lane(const std::string& vector, int number) const {
  return width_ > 1 ? cat(vector, ".s", hexadecimal(number)) : vector;
}

std::string Vectors::lane_numbers(DType dtype) const {
  std::string numbers = "0";
  for (int i = 1; i < width_; ++i) numbers += cat(", ", i);
  return splat(dtype, numbers);
}

std::string Vectors::masked(DType dtype, const std::string& value, const std::string& live,
                            const std::string& otherwise) const {
  if (live.empty()) return value;
  const DType count = signed_type(dtype);
  return cat('(', lane_numbers(count), " < ", splat(count, live), " ? ", value, " : ", otherwise,
             ')');
}

std::string Vectors::narrow(DType dtype, const std::string& value) const {
  if (register_type(dtype) == dtype || dtype == DType::Bool) return value;
  return from_memory(dtype, to_memory(dtype, value));
}

std::string Vectors::cast(const std::string& value, DType from, DType to) const {
  const DType source = register_type(from);
  const DType target = register_type(to);
  if (to == DType::Bool) return cat('(', convert(target, value + " != 0"), " & 1)");
  if (is_floating(from) && is_integer(to)) {
    // NaN gives 0 by the standard's advice only.
    const std::string saturated =
        convert(to, cat("isnan(", value, ") ? ", splat(source, "0"), " : ", value), "_sat");
    return from_memory(to, saturated);
  }
  if (ir::is_half(to) && source != DType::Float32 && itemsize(from) >= 4) {
    return narrow(to, cat(define("to_odd_float", source, kToOddFloat), '(', value, ')'));
  }
  return narrow(to, source == target ? value : convert(target, value));
}

std::string Vectors::apply(Op op, DType dtype, std::span<const std::string> operands) const {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  if (op == Op::Where) {
    return cat(cast(a, DType::Int32, signed_type(dtype)), " != 0 ? ", operands[1], " : ", b);
  }
  if (info(op).types == ir::TypeRule::Compare)
    return convert(DType::Int32, cat(a, infix(op), b)) + " & 1";
  return is_floating(dtype) ? real_op(op, dtype, a, b) : integer_op(op, dtype, a, b);
}

std::string Vectors::real_op(Op op, DType dtype, const std::string& a, const std::string& b) const {
  const auto call = [&](std::string_view function) {
    return narrow(dtype, cat(function, '(', a, info(op).arity == 2 ? ", " + b : "", ')'));
  };
  const DType wide = register_type(dtype);
  if (wide == DType::Float32 && width_ > 1 && (op == Op::Sin || op == Op::Cos || op == Op::Tan)) {
    return call(define(info(op).name, wide,
                       substitute(std::string(kPeriodic), {{"$function", info(op).name}})));
  }
  if (wide == DType::Float32 && op == Op::Tanh) return call(define("tanh", wide, kTanh));
  // A compiler drops the conversions between two of these, and may pack two lanes in a register.
  if (dtype == DType::Float16 && has_half_ && (op == Op::Add || op == Op::Sub || op == Op::Mul)) {
    const std::string half = "convert_half" + suffix();
    return convert(wide, cat(half, '(', a, ')', infix(op), half, '(', b, ')'));
  }
  switch (op) {
    case Op::Neg: return "-" + a;
    case Op::Abs: return call("fabs");
    case Op::Round: return call("rint");
    case Op::Maximum: return cat(a, " > ", b, " || isnan(", a, ") ? ", a, " : ", b);
    case Op::Minimum: return cat(a, " < ", b, " || isnan(", a, ") ? ", a, " : ", b);
    case Op::Gelu: return call(define("gelu", wide, gelu_definition(*this, wide)));
    case Op::Rem: return call(define("rem", wide, kRealRemainder));
    case Op::FloorDiv: return call(define("floor_div", wide, kRealFloorDivide));
    // OpenCL's other functions have the names of the ops.
    default: return infix(op).empty() ? call(info(op).name) : narrow(dtype, cat(a, infix(op), b));
  }
}

std::string Vectors::integer_op(Op op, DType dtype, const std::string& a,
                                const std::string& b) const {
  const DType bits = unsigned_type(dtype);
  const bool is_signed = register_type(dtype) != bits;
  // Signed overflow is undefined, so arithmetic is done on the unsigned type.
  const auto in = [&](const std::string& x) { return is_signed ? reinterpret(bits, x) : x; };
  const auto out = [&](const std::string& x) {
    return narrow(dtype, is_signed ? reinterpret(dtype, x) : x);
  };
  const auto call = [&](std::string_view definition) {
    return narrow(
        dtype, cat(define(info(op).name, register_type(dtype), definition), '(', a, ", ", b, ')'));
  };
  const std::string zero = splat(dtype, "0");
  const std::string divisor = cat('(', b, " == 0 ? ", splat(dtype, "1"), " : ", b, ')');
  const std::size_t width = 8 * itemsize(dtype);
  switch (op) {
    case Op::Neg: return out("-" + in(a));
    case Op::Abs: return out(cat("abs(", a, ')'));
    case Op::Not: return dtype == DType::Bool ? a + " ^ 1" : narrow(dtype, "~" + a);
    case Op::Add:
    case Op::Sub:
    case Op::Mul: return out(cat(in(a), infix(op), in(b)));
    case Op::And:
    case Op::Or:
    case Op::Xor: return cat(a, infix(op), b);
    case Op::Maximum: return cat("max(", a, ", ", b, ')');
    case Op::Minimum: return cat("min(", a, ", ", b, ')');
    case Op::FloorDiv:
      return is_signed ? call(kSignedFloorDivide)
                       : cat(b, " == 0 ? ", zero, " : ", a, " / ", divisor);
    case Op::Rem: return is_signed ? call(kSignedRemainder) : cat(a, " % ", divisor);
    case Op::Fmod: return is_signed ? call(kSignedFmod) : cat(a, " % ", divisor);
    case Op::Pow: return call(kIntegerPower);
    // OpenCL takes the count modulo the width.
    case Op::Shl:
      return cat(in(b), " >= ", width, " ? ", zero, " : ", out(cat(in(a), " << ", in(b))));
    case Op::Shr:
      return cat(in(b), " >= ", width, " ? ", is_signed ? cat(a, " >> ", width - 1) : zero, " : ",
                 a, " >> ", b);
    default: internal_error(cat("no OpenCL for ", info(op).name, " on ", dtype));
  }
}

std::string Vectors::fold(Op op, DType dtype, const std::string& value) const {
  if (width_ == 1) return value;
  const Vectors halves(*helpers_, width_ / 2, has_half_);
  const std::string both = halves.apply(op, dtype, std::array<std::string, 2>{"x.lo", "x.hi"});
  const std::string definition =
      cat(scalars().type(dtype), " $name($T x) {\n  return ", halves.fold(op, dtype, both), ";\n}");
  return cat(define(cat("fold_", info(op).name), dtype, definition), '(', value, ')');
}

// OpenCL leaves open what the extremes make of a NaN. No call is conditional, since on a CPU each
// is a barrier.
std::string Vectors::fold_subgroup(Op op, DType dtype, const std::string& value) const {
  if (op == Op::Add) return narrow(dtype, cat("sub_group_reduce_add(", value, ')'));
  const std::string_view name = op == Op::Maximum ? "max" : "min";
  std::string extreme = cat("sub_group_reduce_", name, '(', value, ')');
  if (!is_floating(dtype)) return extreme;
  return cat(extreme, " * (sub_group_any(isnan(", value, ")) ? NAN : 1)");
}

}  // namespace lazuli::ocl
