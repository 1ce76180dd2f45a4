// Promotes the operands of elementwise ops, and defines those that are made of several primitives.
#include "lazuli/elementwise.hpp"

#include <limits>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/weak.hpp"
#include "frontend/ops/complex.hpp"
#include "frontend/ops/composed.hpp"
#include "frontend/ops/primitives.hpp"
#include "ir/powers.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli {

using namespace frontend;
using ir::Op;
using Operand = const NDArrayOrScalar&;

namespace {

// The type in which the op table lets `op` work on operands of type `dtype`.
DType operand_type(Op op, const Common& common) {
  DType dtype = common.dtype;
  const ir::TypeRule rule = info(op).types;
  if (common.is_traced_number && (rule == ir::TypeRule::Float || ir::is_inexact(dtype)))
    dtype = precise_type(dtype, common.device);
  if (rule == ir::TypeRule::Float || is_complex(dtype)) return float_type(dtype);
  if (allows(rule, dtype)) return dtype;
  fail(Fault::Type, "it cannot take ", dtype,
       dtype == DType::Bool ? "; use the logical operators, or convert with astype"
                            : ", only integers; convert with astype");
}

// A number, or a weak float with no axes, such as `sqrt(2.0)`.
bool is_weak_number(Operand x) {
  return x.is_scalar() || (x.array().ndim() == 0 && Internals::wide(x.array()));
}

template <class... Operands>
NDArray apply(Op op, const Common& common, const Operands&... operands) {
  const auto record_in = [&](DType dtype) {
    if constexpr (sizeof...(operands) == 2) {
      if (NodePtr node =
              is_complex(dtype) ? record_by_parts(op, operands..., dtype, common.device) : nullptr)
        return node;
    }
    std::array inputs{record_operand(operands, dtype, common.device)...};
    return record_elementwise(op, info(op).types == ir::TypeRule::Compare ? DType::Bool : dtype,
                              inputs);
  };
  DType dtype = operand_type(op, common);
  // Numbers are compared as C++ would, and as a compiled function compares them.
  if (info(op).types == ir::TypeRule::Compare && is_floating(dtype) &&
      (is_weak_number(operands) && ...))
    dtype = backends::widest_float(common.device);
  return common.is_traced_number ? as_number(record_in(dtype))
                                 : in_each_form(common, dtype, record_in);
}

NDArray sign_of(const NDArray& x) {
  if (is_complex(x.dtype())) return x / where(x == 0, 1, abs(x));
  const NDArray zero = literal(0, x);
  const DType dtype = operand_type(Op::Sub, {x.dtype(), x.device()});
  const NDArray unit = (x > zero).astype(dtype) - (x < zero).astype(dtype);
  return is_floating(dtype) ? where(isnan(x), stop_gradient(x), unit) : unit;
}

NDArray log_of_added_exps(const NDArray& a, const NDArray& b) {
  const NDArray x = a.astype(ir::widen_half(a.dtype())), y = b.astype(x.dtype());
  // Not by maximum and abs, whose kinks would spoil the second derivative at a tie.
  const NDArray high = where(x > y, x, y), low = where(x > y, y, x);
  const NDArray gap = where(x == y && isinf(x), 0, low - high);
  return (high + log1p(exp(gap))).astype(a.dtype());
}

NDArray logical(std::string_view name, Op op, Operand a, Operand b) {
  const Operation operation(name, a, b);
  const Common common{DType::Bool, common_type({a.is_scalar() ? &b : &a}).device};
  return binary(name, op, as_array(a, common), as_array(b, common));
}

// A number that is taken from widened bytes, as such a byte, if it is one. It is still a parameter
// of the plan, but a quantised product now knows its range.
std::optional<NDArray> as_zero_point(Operand a, Operand b, const Common& common) {
  if (a.is_scalar() || !b.is_scalar() || Internals::parameter(b)) return std::nullopt;
  const NodePtr wide = Internals::node(a.array());
  const NodePtr bytes =
      wide->op == Op::Cast && wide->dtype == common.dtype ? first_input(*wide) : nullptr;
  if (!bytes || !ir::is_byte(bytes->dtype) || itemsize(common.dtype) == 1) return std::nullopt;
  const ir::Bits given = scalar_bits(Operation::site(), Internals::scalar(b), common.dtype);
  const ir::Bits byte = ir::convert_bits(given, common.dtype, bytes->dtype);
  if (ir::convert_bits(byte, bytes->dtype, common.dtype) != given) return std::nullopt;
  return Internals::wrap(record_cast(
      record_source(Op::Scalar, bytes->dtype, {}, common.device, ir::Attributes::of_bits(byte)),
      common.dtype));
}

}  // namespace

NDArray frontend::unary(std::string_view name, Op op, Operand x) {
  const Operation operation(name, x);
  return apply(op, common_type({&x}), x);
}

NDArray frontend::binary(std::string_view name, Op op, Operand a, Operand b) {
  const Operation operation(name, a, b);
  const Common common = common_type({&a, &b});
  if (common.dtype == DType::Bool && op == Op::Add) op = Op::Or;
  if (common.dtype == DType::Bool && op == Op::Mul) op = Op::And;
  if (op == Op::Sub) {
    if (const std::optional<NDArray> zero = as_zero_point(a, b, common))
      return apply(op, common, a, *zero);
  }
  return apply(op, common, a, b);
}

NDArray frontend::rounded(std::string_view name, Op op, Operand x) {
  const Operation operation(name, x);
  if (op == Op::Round && is_complex_operand(x)) return complex(round(real(x)), round(imag(x)));
  return ir::is_inexact(common_type({&x}).dtype) ? unary(name, op, x) : as_array(x);
}

NDArray power(Operand a, Operand b) {
  const Operation operation("power", a, b);
  const Common common = common_type({&a, &b});
  if (b.is_scalar() && !common.is_traced_number && !Internals::parameter(b) &&
      !is_complex_operand(b)) {
    const double exponent = std::visit([](auto n) { return static_cast<double>(n); }, b.scalar());
    if (exponent == 2) return square(as_array(a, common));
    if (is_complex(common.dtype))
      return composed(
          common, common.dtype, [&](const NDArray& z) { return complex_power(z, exponent); }, a);
    if (ir::is_small_power(exponent, common.dtype) && common.dtype != DType::Bool) {
      const auto raised = [&](const NDArray& x) {
        return binary("power", Op::Pow, x, literal(exponent, x));
      };
      return composed(common, common.dtype, raised, a);
    }
  }
  return binary("power", Op::Pow, a, b);
}

NDArray abs(Operand x) {
  const Operation operation("abs", x);
  if (is_complex_operand(x)) return hypot(real(x), imag(x));
  return common_type({&x}).dtype == DType::Bool ? as_array(x) : unary("abs", Op::Abs, x);
}

NDArray sign(Operand x) {
  const Operation operation("sign", x);
  const Common common = common_type({&x});
  return composed(common, common.dtype, sign_of, x);
}

NDArray operator+(Operand x) {
  const Operation operation("positive", x);
  return as_array(x);
}

NDArray square(Operand x) { return binary("square", Op::Mul, x, x); }

NDArray reciprocal(Operand x) {
  const Operation operation("reciprocal", x);
  const Common common = common_type({&x});
  if (common.is_traced_number) return 1 / x;
  return composed(
      common, float_type(common.dtype), [](const NDArray& y) { return literal(1, y) / y; }, x);
}

NDArray rsqrt(Operand x) {
  const Operation operation("rsqrt", x);
  return reciprocal(sqrt(x));
}

NDArray logaddexp(Operand a, Operand b) {
  const Operation operation("logaddexp", a, b);
  const Common common = common_type({&a, &b});
  return composed(common, float_type(common.dtype), log_of_added_exps, a, b);
}

NDArray logical_and(Operand a, Operand b) { return logical("logical_and", Op::And, a, b); }
NDArray logical_or(Operand a, Operand b) { return logical("logical_or", Op::Or, a, b); }
NDArray logical_xor(Operand a, Operand b) { return logical("logical_xor", Op::Xor, a, b); }
NDArray operator&&(Operand a, Operand b) { return logical_and(a, b); }
NDArray operator||(Operand a, Operand b) { return logical_or(a, b); }
NDArray operator!(Operand x) { return logical_not(x); }

NDArray logical_not(Operand x) {
  const Operation operation("logical_not", x);
  return ~as_array(x, {DType::Bool, common_type({&x}).device});
}

NDArray isnan(Operand x) { return binary("isnan", Op::Ne, x, x); }

NDArray isinf(Operand x) {
  const Operation operation("isinf", x);
  if (is_complex_operand(x)) return isinf(real(x)) | isinf(imag(x));
  const NDArray value = as_array(x);
  if (!is_floating(value.dtype())) return isnan(value);
  return abs(value) == literal(std::numeric_limits<double>::infinity(), value);
}

NDArray isfinite(Operand x) {
  const Operation operation("isfinite", x);
  return !(isnan(x) | isinf(x));
}

NDArray signbit(Operand x) {
  const Operation operation("signbit", x);
  const NDArray value = as_array(x);
  return (is_floating(value.dtype()) ? copysign(literal(1, value), value) : value) <
         literal(0, value);
}

NDArray isclose(Operand a, Operand b, double rtol, double atol, bool equal_nan) {
  const Operation operation("isclose", a, b);
  Common common = common_type({&a, &b});
  if (!ir::is_inexact(common.dtype)) {  // The distance is exact, however large the integers.
    const NDArray distance =
        maximum(a, b).astype(DType::UInt64) - minimum(a, b).astype(DType::UInt64);
    const NDArray y = as_array(b, {backends::widest_float(common.device), common.device});
    return distance.astype(y.dtype()) <= atol + rtol * abs(y);
  }
  common.dtype = ir::widen_half(common.dtype);
  const NDArray x = as_array(a, common);
  const NDArray y = as_array(b, common);
  const NDArray close = (x == y) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)));
  return equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

bool allclose(Operand a, Operand b, double rtol, double atol, bool equal_nan) {
  const Operation operation("allclose", a, b);
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>();
}

bool array_equal(const NDArray& a, const NDArray& b, SourceLocation where) {
  const Operation operation("array_equal", where);
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

NDArray where(Operand condition, Operand a, Operand b) {
  const Operation operation("where", condition, a);
  Common common = common_type({&a, &b});
  if (!condition.is_scalar() && a.is_scalar() && b.is_scalar())
    common.device = condition.array().device();
  const NodePtr chooses_a = record_operand(condition, DType::Bool, common.device);
  return in_each_form(common, common.dtype, [&](DType dtype) {
    return record_by_rule(Op::Where, dtype,
                          {chooses_a, record_operand(a, dtype, common.device),
                           record_operand(b, dtype, common.device)});
  });
}

NDArray clip(Operand x, Operand low, Operand high) {
  const Operation operation("clip", x, low);
  return minimum(maximum(as_array(x, common_type({&x, &low, &high})), low), high);
}

}  // namespace lazuli
