// Where an op has a kink, its derivative there is the mean of the two sides; but that of relu is 0.
// A NaN operand of relu, maximum or minimum is never cut off: it gets the whole cotangent.
// A rule uses the result rather than the operand where it can, so that the op may stay a post-op.
#include <numbers>

#include "frontend/ops/compose.hpp"
#include "frontend/transforms/derivatives.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/nn.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;
using namespace std::numbers;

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

std::optional<NDArray> unary(Op op, const NDArray& x, const NDArray& y, const NDArray& g) {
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
    case Op::Asinh: return g / hypot(x, 1);
    case Op::Acosh: return g / sqrt(x - 1) / sqrt(x + 1);
    case Op::Atanh: return g / ((1 - x) * (1 + x));
    case Op::Erf: return g * (2 * inv_sqrtpi * exp(-x * x));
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

std::optional<NDArray> binary(Op op, bool is_first, const NDArray& a, const NDArray& b,
                              const NDArray& y, const NDArray& g) {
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
    case Op::Pow:  // Both are 0 where the plain forms would give 0 times infinity or NaN.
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

}  // namespace

std::optional<NDArray> pull_back_elementwise(const Application& op, std::size_t operand,
                                             const NDArray& g) {
  const Op kind = op.traced.op;
  std::optional<NDArray> whole;
  if (kind == Op::Where) {
    whole = operand == 1 ? where(op.x[0], g, 0) : where(op.x[0], 0, g);
  } else if (op.x.size() == 1) {
    whole = unary(kind, widened(op.x[0]), widened(op.y), widened(g));
  } else {
    whole =
        binary(kind, operand == 0, widened(op.x[0]), widened(op.x[1]), widened(op.y), widened(g));
  }
  if (!whole) return std::nullopt;
  return sum_to(*whole, op.x[operand].shape()).astype(op.x[operand].dtype());
}

}  // namespace lazuli::frontend
