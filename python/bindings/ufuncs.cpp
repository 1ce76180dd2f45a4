#include "python/bindings/ufuncs.hpp"

#include <algorithm>
#include <cmath>

#include "lazuli/lazuli.hpp"
#include "python/bindings/errors.hpp"

namespace lazuli::python {
namespace {

using Rule = Ufunc::Rule;

constexpr Ufunc unary(std::string_view name, Rule rule, Ufunc::Unary function,
                      Simple simple = Simple::None) {
  return {name, rule, function, nullptr, simple};
}

constexpr Ufunc binary(std::string_view name, Rule rule, Ufunc::Binary function,
                       Simple simple = Simple::None) {
  return {name, rule, nullptr, function, simple};
}

// NumPy keeps the type of an integer.
NDArray inverse(const NDArrayOrScalar& x) {
  return is_integer(x.array().dtype()) ? reciprocal(x).astype(x.array().dtype()) : reciprocal(x);
}

constexpr auto kUfuncs = std::to_array<Ufunc>({
    binary("add", Rule::Same, operator+, Simple::Add),
    binary("subtract", Rule::Same, operator-, Simple::Subtract),
    binary("multiply", Rule::Same, operator*, Simple::Multiply),
    binary("divide", Rule::Divide, operator/, Simple::Divide),
    binary("maximum", Rule::Same, maximum, Simple::Maximum),
    binary("minimum", Rule::Same, minimum, Simple::Minimum),
    binary("bitwise_and", Rule::Same, operator&, Simple::And),
    binary("bitwise_or", Rule::Same, operator|, Simple::Or),
    binary("bitwise_xor", Rule::Same, operator^, Simple::Xor),
    binary("right_shift", Rule::Number, operator>>, Simple::RightShift),
    binary("equal", Rule::Compare, operator==, Simple::Equal),
    binary("not_equal", Rule::Compare, operator!=, Simple::NotEqual),
    binary("less", Rule::Compare, operator<, Simple::Less),
    binary("less_equal", Rule::Compare, operator<=, Simple::LessEqual),
    binary("greater", Rule::Compare, operator>, Simple::Greater),
    binary("greater_equal", Rule::Compare, operator>=, Simple::GreaterEqual),
    binary("logical_and", Rule::Logical, logical_and, Simple::And),
    binary("logical_or", Rule::Logical, logical_or, Simple::Or),
    binary("logical_xor", Rule::Logical, logical_xor, Simple::Xor),
    binary("left_shift", Rule::Number, operator<<, Simple::LeftShift),
    binary("remainder", Rule::Number, operator%, Simple::Remainder),
    binary("floor_divide", Rule::Number, floor_divide, Simple::FloorDivide),
    binary("fmod", Rule::Number, fmod),
    binary("power", Rule::Number, power),
    binary("copysign", Rule::Float, copysign),
    binary("hypot", Rule::Float, hypot),
    binary("logaddexp", Rule::Float, logaddexp),
    binary("arctan2", Rule::Float, arctan2),
    binary("nextafter", Rule::Float, nextafter),
    unary("negative", Rule::Same, operator-, Simple::Negative),
    unary("sqrt", Rule::Float, sqrt, Simple::Sqrt),
    unary("positive", Rule::Same, operator+),
    unary("absolute", Rule::Same, abs, Simple::Absolute),
    unary("invert", Rule::Same, operator~, Simple::Invert),
    unary("sign", Rule::Same, sign),
    unary("floor", Rule::Same, floor),
    unary("ceil", Rule::Same, ceil),
    unary("trunc", Rule::Same, trunc),
    unary("conjugate", Rule::Same, conj),
    unary("isnan", Rule::Same, isnan),
    unary("isinf", Rule::Same, isinf),
    unary("isfinite", Rule::Same, isfinite),
    unary("relu", Rule::Same, relu),
    unary("real", Rule::Same, real),
    unary("imag", Rule::Same, imag),
    unary("square", Rule::Number, square, Simple::Square),
    unary("reciprocal", Rule::Number, inverse),
    unary("logical_not", Rule::Logical, logical_not),
    unary("rint", Rule::Float, round),
    unary("signbit", Rule::Float, signbit),
    unary("rsqrt", Rule::Float, rsqrt),
    unary("cbrt", Rule::Float, cbrt),
    unary("exp", Rule::Float, exp),
    unary("exp2", Rule::Float, exp2),
    unary("expm1", Rule::Float, expm1),
    unary("log", Rule::Float, log),
    unary("log2", Rule::Float, log2),
    unary("log10", Rule::Float, log10),
    unary("log1p", Rule::Float, log1p),
    unary("sin", Rule::Float, sin),
    unary("cos", Rule::Float, cos),
    unary("tan", Rule::Float, tan),
    unary("arcsin", Rule::Float, arcsin),
    unary("arccos", Rule::Float, arccos),
    unary("arctan", Rule::Float, arctan),
    unary("sinh", Rule::Float, sinh),
    unary("cosh", Rule::Float, cosh),
    unary("tanh", Rule::Float, tanh),
    unary("arcsinh", Rule::Float, arcsinh),
    unary("arccosh", Rule::Float, arccosh),
    unary("arctanh", Rule::Float, arctanh),
    unary("erf", Rule::Float, erf),
    unary("erfc", Rule::Float, erfc),
    unary("erfinv", Rule::Float, erfinv),
    unary("lgamma", Rule::Float, lgamma),
    unary("digamma", Rule::Float, digamma),
    unary("sigmoid", Rule::Float, sigmoid),
    unary("gelu", Rule::Float, gelu),
    unary("silu", Rule::Float, silu),
});

Kind kind_in(const Operand& x) { return x.is_huge() ? Kind::Integer : kind_of(x->dtype()); }
bool is_unsigned(DType dtype) { return is_integer(dtype) && iinfo(dtype).min == 0; }

DType default_of(Kind kind) {
  return std::array{DType::Bool, DType::Int64, DType::Float64,
                    DType::Complex128}[static_cast<int>(kind)];
}

DType float_that_holds(DType dtype) {
  if (kind_of(dtype) >= Kind::Float) return dtype;
  return itemsize(dtype) == 1   ? DType::Float16
         : itemsize(dtype) == 2 ? DType::Float32
                                : DType::Float64;
}

DType working_type(Rule rule, DType common) {
  switch (rule) {
    case Rule::Number: return common == DType::Bool ? DType::Int8 : common;
    case Rule::Float: return float_that_holds(common);
    case Rule::Divide: return kind_of(common) < Kind::Float ? DType::Float64 : common;
    case Rule::Logical: return DType::Bool;
    default: return common;
  }
}

NDArray in_type(const Array& x, DType dtype, SourceLocation where) {
  NDArray value = x.value(where);
  return x.dtype() == dtype ? std::move(value) : value.astype(dtype, where);
}

// A number stays one beside an array, and so becomes a parameter of the plan. A real operand of a
// complex op stays real.
NDArrayOrScalar operand_of(const Array& x, DType dtype, bool may_be_number, SourceLocation where) {
  if (!x.cell && may_be_number && dtype != DType::Bool) return x.number.operand(where);
  const bool stays_real = kind_of(dtype) == Kind::Complex && kind_of(x.dtype()) != Kind::Complex;
  return {in_type(x, stays_real ? finfo(dtype).dtype : dtype, where), where};
}

// What is computed from numbers alone is a number too.
Array finish(NDArray value, const Array& a, const Array& b) {
  Array result(std::move(value));
  if (!a.cell && !b.cell && has_cpp_type(result.dtype())) {
    result = Array(result.item());
    result.number.is_piecewise = a.number.is_piecewise || b.number.is_piecewise;
    return result;
  }
  result.is_weak = a.is_weak && b.is_weak;
  return result;
}

Array record(const Ufunc& ufunc, DType dtype, const Array& a, const Array& b) {
  if (std::optional<Array> result = apply_at_once(ufunc.simple, dtype, a, b))
    return std::move(*result);
  const SourceLocation where = caller();
  return finish(ufunc.binary(operand_of(a, dtype, b.cell != nullptr, where),
                             operand_of(b, dtype, true, where)),
                a, b);
}

// No type holds both, but every negative number is below every unsigned one.
Array compare_with_unsigned(const Ufunc& ufunc, const Array& a, const Array& b) {
  const SourceLocation at = caller();
  const bool is_first_signed = b.dtype() == DType::UInt64;
  const NDArray sign = minimum({(is_first_signed ? a : b).value(at), at}, 0);
  return finish(
      where({sign < 0, at}, is_first_signed ? ufunc.binary(sign, 0) : ufunc.binary(0, sign),
            record(ufunc, DType::UInt64, Array(a.value(at)), Array(b.value(at))).value(at)),
      a, b);
}

// Beyond all integers of the other operand's type, on the same side.
Array beyond(const Operand& x) {
  return Array(Number::of(std::copysign(HUGE_VAL, x->number.as(DType::Float64)->get<double>())));
}

}  // namespace

std::span<const Ufunc> all_ufuncs() { return kUfuncs; }

const Ufunc& ufunc_named(std::string_view name) {
  return kUfuncs.at(std::ranges::find(kUfuncs, name, &Ufunc::name) - kUfuncs.begin());
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) > kind_of(b)) std::swap(a, b);
  if (is_integer(a) && is_integer(b)) {
    const bool has_no_type =
        is_unsigned(a) != is_unsigned(b) && (a == DType::UInt64 || b == DType::UInt64);
    return has_no_type ? DType::Float64 : promote_types(a, b);
  }
  return promote_types(is_integer(a) && itemsize(a) > 1 ? float_that_holds(a) : a, b);
}

DType common_type(const Operand& a, const Operand& b) {
  if (!a->is_weak && !b->is_weak) return promote(a->dtype(), b->dtype());
  if (a->is_weak && b->is_weak) {
    const Kind kind = std::max(kind_in(a), kind_in(b));
    const bool is_large = a->dtype() == DType::UInt64 || b->dtype() == DType::UInt64;
    return kind == Kind::Integer && is_large ? DType::UInt64 : default_of(kind);
  }
  const DType strong = (a->is_weak ? b : a)->dtype();
  const Kind weak = kind_in(a->is_weak ? a : b);
  if (weak <= kind_of(strong)) return strong;
  return is_floating(strong) ? promote_types(strong, DType::Complex64) : default_of(weak);
}

Array apply(const Ufunc& ufunc, const Operand& x) {
  const DType dtype = working_type(ufunc.rule, common_type(x, x));
  x.require_fit(dtype);
  if (std::optional<Array> result = apply_at_once(ufunc.simple, dtype, *x, *x))
    return std::move(*result);
  const SourceLocation where = caller();
  return finish(ufunc.unary({in_type(*x, dtype, where), where}), *x, *x);
}

Array apply(const Ufunc& ufunc, const Operand& a, const Operand& b) {
  const DType common = common_type(a, b), dtype = working_type(ufunc.rule, common);
  if (ufunc.rule == Rule::Compare) {
    if (!a.fits(dtype)) return record(ufunc, DType::Float64, beyond(a), *b);
    if (!b.fits(dtype)) return record(ufunc, DType::Float64, *a, beyond(b));
    if (!is_integer(common) && is_integer(a->dtype()) && is_integer(b->dtype()))
      return compare_with_unsigned(ufunc, *a, *b);
  }
  a.require_fit(dtype);
  b.require_fit(dtype);
  if (ufunc.rule == Rule::Number && ufunc.name == "power" && !b->cell &&
      kind_of(b->dtype()) != Kind::Complex) {
    const auto exponent = b->number.as(DType::Float64)->get<double>();
    if (exponent < 0 && is_integer(dtype))
      raise(PyExc_ValueError, "integers cannot be raised to a negative integer power");
    if (auto square = exponent == 2 ? apply_at_once(Simple::Square, dtype, *a, *a) : std::nullopt)
      return std::move(*square);
  }
  return record(ufunc, dtype, *a, *b);
}

Array select(const Operand& condition, const Operand& a, const Operand& b) {
  const DType dtype = common_type(a, b);
  a.require_fit(dtype);
  b.require_fit(dtype);
  const SourceLocation at = caller();
  const Operand* const placed = condition->cell ? &condition : a->cell ? &a : &b;
  const auto value = [&](const Operand& x, DType type) {
    const NDArray own = in_type(*x, type, at);
    return NDArrayOrScalar(x->cell || !(*placed)->cell ? own : own.to((*placed)->cell->device()),
                           at);
  };
  return Array(where(value(condition, DType::Bool), value(a, dtype), value(b, dtype)));
}

Array multiply_matrices(const Operand& a, const Operand& b) {
  if (std::optional<Array> result = matmul_at_once(*a, *b)) return std::move(*result);
  const DType dtype = promote(a->dtype(), b->dtype());
  const SourceLocation where = caller();
  if (dtype == DType::Bool)
    return Array(
        matmul(in_type(*a, DType::Float32, where), in_type(*b, DType::Float32, where), where)
            .astype(dtype, where));
  return Array(matmul(in_type(*a, dtype, where), in_type(*b, dtype, where), where));
}

void store_result(const Array& out, const Array& result) {
  if (kind_of(result.dtype()) > kind_of(out.dtype()) ||
      (result.dtype() != out.dtype() && is_unsigned(out.dtype()) && is_integer(result.dtype()) &&
       !is_unsigned(result.dtype())))
    raise(PyExc_TypeError, "a result of ", result.dtype(), " cannot be stored in an array of ",
          out.dtype(), "; convert it with astype");
  if (result.shape().size() > out.shape().size())
    raise(PyExc_ValueError, "a result of the shape ", text_of(result.shape()),
          " cannot be stored in an array of the shape ", text_of(out.shape()));
  out.write(result);
}

}  // namespace lazuli::python
