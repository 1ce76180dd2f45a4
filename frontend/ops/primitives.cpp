// The public function of each elementwise primitive, and its derivative.
#include "frontend/ops/primitives.hpp"

#include <numbers>

#include "frontend/lazy/record.hpp"
#include "ir/powers.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/nn.hpp"

namespace lazuli {

using namespace frontend;
using namespace std::numbers;
using ir::Op;
using Operand = const NDArrayOrScalar&;

NDArray operator+(Operand a, Operand b) { return binary("add", Op::Add, a, b); }
NDArray operator-(Operand a, Operand b) { return binary("subtract", Op::Sub, a, b); }
NDArray operator*(Operand a, Operand b) { return binary("multiply", Op::Mul, a, b); }
NDArray operator/(Operand a, Operand b) { return binary("divide", Op::Div, a, b); }
NDArray operator%(Operand a, Operand b) { return binary("remainder", Op::Rem, a, b); }
NDArray floor_divide(Operand a, Operand b) { return binary("floor_divide", Op::FloorDiv, a, b); }
NDArray fmod(Operand a, Operand b) { return binary("fmod", Op::Fmod, a, b); }
NDArray maximum(Operand a, Operand b) { return binary("maximum", Op::Maximum, a, b); }
NDArray minimum(Operand a, Operand b) { return binary("minimum", Op::Minimum, a, b); }
NDArray copysign(Operand a, Operand b) { return binary("copysign", Op::Copysign, a, b); }
NDArray hypot(Operand a, Operand b) { return binary("hypot", Op::Hypot, a, b); }
NDArray operator==(Operand a, Operand b) { return binary("equal", Op::Eq, a, b); }
NDArray operator!=(Operand a, Operand b) { return binary("not_equal", Op::Ne, a, b); }
NDArray operator<(Operand a, Operand b) { return binary("less", Op::Lt, a, b); }
NDArray operator<=(Operand a, Operand b) { return binary("less_equal", Op::Le, a, b); }
NDArray operator&(Operand a, Operand b) { return binary("bitwise_and", Op::And, a, b); }
NDArray operator|(Operand a, Operand b) { return binary("bitwise_or", Op::Or, a, b); }
NDArray operator^(Operand a, Operand b) { return binary("bitwise_xor", Op::Xor, a, b); }
NDArray operator<<(Operand a, Operand b) { return binary("left_shift", Op::Shl, a, b); }
NDArray operator>>(Operand a, Operand b) { return binary("right_shift", Op::Shr, a, b); }
NDArray arctan2(Operand y, Operand x) { return binary("arctan2", Op::Atan2, y, x); }
NDArray operator>(Operand a, Operand b) { return binary("greater", Op::Lt, b, a); }
NDArray operator>=(Operand a, Operand b) { return binary("greater_equal", Op::Le, b, a); }

NDArray operator-(Operand x) { return unary("negative", Op::Neg, x); }
NDArray operator~(Operand x) { return unary("invert", Op::Not, x); }
NDArray sqrt(Operand x) { return unary("sqrt", Op::Sqrt, x); }
NDArray cbrt(Operand x) { return unary("cbrt", Op::Cbrt, x); }
NDArray exp(Operand x) { return unary("exp", Op::Exp, x); }
NDArray exp2(Operand x) { return unary("exp2", Op::Exp2, x); }
NDArray expm1(Operand x) { return unary("expm1", Op::Expm1, x); }
NDArray log(Operand x) { return unary("log", Op::Log, x); }
NDArray log2(Operand x) { return unary("log2", Op::Log2, x); }
NDArray log10(Operand x) { return unary("log10", Op::Log10, x); }
NDArray log1p(Operand x) { return unary("log1p", Op::Log1p, x); }
NDArray sin(Operand x) { return unary("sin", Op::Sin, x); }
NDArray cos(Operand x) { return unary("cos", Op::Cos, x); }
NDArray tan(Operand x) { return unary("tan", Op::Tan, x); }
NDArray arcsin(Operand x) { return unary("arcsin", Op::Asin, x); }
NDArray arccos(Operand x) { return unary("arccos", Op::Acos, x); }
NDArray arctan(Operand x) { return unary("arctan", Op::Atan, x); }
NDArray sinh(Operand x) { return unary("sinh", Op::Sinh, x); }
NDArray cosh(Operand x) { return unary("cosh", Op::Cosh, x); }
NDArray tanh(Operand x) { return unary("tanh", Op::Tanh, x); }
NDArray arcsinh(Operand x) { return unary("arcsinh", Op::Asinh, x); }
NDArray arccosh(Operand x) { return unary("arccosh", Op::Acosh, x); }
NDArray arctanh(Operand x) { return unary("arctanh", Op::Atanh, x); }
NDArray erf(Operand x) { return unary("erf", Op::Erf, x); }
NDArray erfc(Operand x) { return unary("erfc", Op::Erfc, x); }
NDArray erfinv(Operand x) { return unary("erfinv", Op::Erfinv, x); }
NDArray lgamma(Operand x) { return unary("lgamma", Op::Lgamma, x); }
NDArray relu(Operand x) { return unary("relu", Op::Relu, x); }
NDArray sigmoid(Operand x) { return unary("sigmoid", Op::Sigmoid, x); }
NDArray gelu(Operand x) { return unary("gelu", Op::Gelu, x); }
NDArray silu(Operand x) { return unary("silu", Op::Silu, x); }
NDArray floor(Operand x) { return rounded("floor", Op::Floor, x); }
NDArray ceil(Operand x) { return rounded("ceil", Op::Ceil, x); }
NDArray round(Operand x) { return rounded("round", Op::Round, x); }
NDArray trunc(Operand x) { return rounded("trunc", Op::Trunc, x); }

namespace {

// `sqrt(1 - x * x)`. The product keeps its accuracy near 1 and -1, but at them its derivative would
// multiply an infinite cotangent by zero.
NDArray cosine_from_sine(const NDArray& x) {
  return sqrt(where(abs(x) == 1, 1 - x * x, (1 - x) * (1 + x)));
}

// The normal distribution's cumulative probability. In the tail `1 + erf` cancels, and gelu's
// result `y` has it more exactly.
NDArray gate_of_gelu(const NDArray& x, const NDArray& y) {
  const NDArray is_tail = x < literal(-2, x);
  return where(is_tail, y / where(is_tail, x, literal(1, x)), 0.5 + 0.5 * erf(x * (sqrt2 / 2)));
}

}  // namespace

// Where an op has a kink, its derivative there is the mean of the two sides; but that of relu is 0.
// A NaN operand of relu, maximum or minimum is never cut off: it gets the whole cotangent.
// A rule uses the result rather than the operand where it can, so that the op may stay a post-op.
std::optional<NDArray> frontend::unary_derivative(Op op, const NDArray& x, const NDArray& y,
                                                  const NDArray& g) {
  switch (op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Trunc: return std::nullopt;
    case Op::Copy:
    case Op::Cast: return g;
    case Op::Neg: return -g;
    case Op::Abs: return g * sign(x);
    case Op::Sqrt: return g / (y + y);
    case Op::Cbrt: return g / (3 * y * y);
    case Op::Exp: return g * y;
    case Op::Exp2: return g * (y * ln2);
    case Op::Expm1: return g * exp(x);
    case Op::Log: return g / x;
    case Op::Log2: return g / (x * ln2);
    case Op::Log10: return g / (x * ln10);
    case Op::Log1p: return g / (1 + x);
    case Op::Sin: return g * cos(x);
    case Op::Cos: return g * -sin(x);
    case Op::Tan: return g * (1 + y * y);
    case Op::Asin: return g / cosine_from_sine(x);
    case Op::Acos: return g / -cosine_from_sine(x);
    case Op::Atan: return g / (1 + x * x);
    case Op::Sinh: return g * cosh(x);
    case Op::Cosh: return g * sinh(x);
    case Op::Tanh: return g * ((1 - y) * (1 + y));
    case Op::Asinh: return g / (is_complex(x.dtype()) ? sqrt(1 + x * x) : hypot(x, 1));
    case Op::Acosh: return g / sqrt(x - 1) / sqrt(x + 1);
    case Op::Atanh: return g / ((1 - x) * (1 + x));
    case Op::Erf: return g * (2 * inv_sqrtpi * exp(-x * x));
    case Op::Erfc: return g * (-2 * inv_sqrtpi * exp(-x * x));
    case Op::Erfinv: return g * (0.5 / inv_sqrtpi * exp(y * y));
    case Op::Lgamma: return g * digamma(x);
    case Op::Relu: return where(y <= 0, 0, g);
    case Op::Sigmoid: return g * (y * (1 - y));
    case Op::Gelu: return g * (gate_of_gelu(x, y) + x * (inv_sqrtpi / sqrt2) * exp(-0.5 * x * x));
    case Op::Silu: {
      const NDArray gate = sigmoid(x);
      return g * (gate * (1 + x * (1 - gate)));
    }
    default: internal_error(cat(info(op).name, " has no derivative"));
  }
}

std::optional<NDArray> frontend::binary_derivative(Op op, bool is_first, const NDArray& a,
                                                   const NDArray& b, const NDArray& y,
                                                   const NDArray& g) {
  const NDArray& own = is_first ? a : b;
  const NDArray& other = is_first ? b : a;
  switch (op) {
    case Op::FloorDiv: return std::nullopt;
    case Op::Add: return g;
    case Op::Sub: return is_first ? g : -g;
    case Op::Mul: return g * other;
    case Op::Div: return is_first ? g / b : g / b * -y;
    case Op::Rem:
    case Op::Fmod: return is_first ? g : g * round((y - a) / b);
    case Op::Pow:
      if (const NodePtr& exponent = Internals::node(b); is_first && exponent->op == Op::Constant) {
        const auto number = ir::decode<double>(exponent->attributes.bits(), b.dtype());
        if (ir::is_small_power(number, b.dtype())) return g * (b * power(a, number - 1));
      }
      // Both are 0 where the plain forms would give 0 times infinity or NaN.
      return g * (is_first ? b * power(a, where(b == 0 && !isfinite(1 / a), 0, b - 1))
                           : y * log(where(a == 0, 1, a)));
    case Op::Atan2: {
      const NDArray radius = hypot(a, b);
      return g * ((is_first ? b : -a) / radius / radius);
    }
    case Op::Hypot: return g * (own / where(y == 0, 1, y));
    case Op::Copysign: return is_first ? std::optional(g * (sign(a) * sign(y))) : std::nullopt;
    case Op::Maximum:
    case Op::Minimum:
      return where(op == Op::Maximum ? own < other : own > other, 0, where(a == b, 0.5 * g, g));
    default: internal_error(cat(info(op).name, " has no derivative"));
  }
}

}  // namespace lazuli
