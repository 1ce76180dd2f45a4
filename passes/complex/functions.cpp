// The functions have the special values of C99's Annex G, and overflow only where their results do.
// The inverse ones follow Kahan, "Branch cuts for complex elementary functions" (1987). Products
// and quotients are NumPy's: the plain formula, and Smith's.
#include "passes/complex/functions.hpp"

#include <cmath>
#include <numbers>

namespace lazuli::passes::formula {
namespace {

using ir::Op;
using namespace std::numbers;

constexpr Function<Op::Abs> abs;
constexpr Function<Op::Asinh> asinh;
constexpr Function<Op::Atan2> atan2;
constexpr Function<Op::Copysign> copysign;
constexpr Function<Op::Cos> cos;
constexpr Function<Op::Cosh> cosh;
constexpr Function<Op::Eq> equal;
constexpr Function<Op::Exp> exp;
constexpr Function<Op::Expm1> expm1;
constexpr Function<Op::Hypot> hypot;
constexpr Function<Op::Log> log;
constexpr Function<Op::Log1p> log1p;
constexpr Function<Op::Maximum> maximum;
constexpr Function<Op::Minimum> minimum;
constexpr Function<Op::Sin> sin;
constexpr Function<Op::Sinh> sinh;
constexpr Function<Op::Sqrt> sqrt;
constexpr Function<Op::Tan> tan;

FloatInfo limits(const Complex& z) { return finfo(z.x.dtype()); }
Real is_finite(const Real& x) { return abs(x) < HUGE_VAL; }
Real is_infinite(const Real& x) { return equal(abs(x), HUGE_VAL); }
Real is_zero(const Real& x) { return equal(x, 0); }
// Beside such a number 1 is nothing. The other part may be NaN.
Real is_large(const Complex& z) {
  return (abs(z.x) > 1 / limits(z).eps) | (abs(z.y) > 1 / limits(z).eps);
}

Complex choose(const Real& condition, const Complex& yes, const Complex& no) {
  return {select(condition, yes.x, no.x), select(condition, yes.y, no.y)};
}
Complex times(const Complex& z, double factor) { return {z.x * factor, z.y * factor}; }
Complex swapped(const Complex& z) { return {z.y, z.x}; }

Complex product(const Complex& a, const Complex& b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

Complex quotient(const Complex& a, const Complex& b) {
  const Real is_steep = abs(b.x) < abs(b.y);
  const Complex top = choose(is_steep, {a.y, -a.x}, a), below = choose(is_steep, {b.y, -b.x}, b);
  const Real by_zero = is_zero(b.x) & is_zero(b.y);
  const Real ratio = below.y / below.x, scale = select(by_zero, 0, below.x + below.y * ratio);
  return {select(by_zero, a.x, top.x + top.y * ratio) / scale,
          select(by_zero, a.y, top.y - top.x * ratio) / scale};
}

// One of three numbers, by whether the magnitude would overflow, lose digits, or neither.
Real by_size(const Complex& z, double if_huge, double if_tiny, double otherwise) {
  const Real size = maximum(abs(z.x), abs(z.y));
  return select(size > limits(z).max / 4, if_huge,
                select(size < 4 * limits(z).smallest_normal, if_tiny, size.number(otherwise)));
}
constexpr double kRaised = 0x1p64;

Real log_of_magnitude(const Complex& z) {
  const Real scale = by_size(z, 0.25, kRaised, 1);
  return log(hypot(z.x * scale, z.y * scale)) - by_size(z, std::log(0.25), std::log(kRaised), 0);
}

Complex logarithm(const Complex& z) {
  const Real a = maximum(abs(z.x), abs(z.y)), b = minimum(abs(z.x), abs(z.y));
  const Real excess = (a - 1) * (a + 1) + b * b;
  return {select(abs(excess) < 0.5, log1p(excess) * 0.5, log_of_magnitude(z)), atan2(z.y, z.x)};
}

Complex logarithm_of_one_more(const Complex& z) {
  const Complex moved{z.x + 1, z.y};
  const Real excess = z.x * (z.x + 2) + z.y * z.y;
  return {select(abs(excess) < 0.5, log1p(excess) * 0.5, log_of_magnitude(moved)),
          atan2(z.y, moved.x)};
}

Complex root(const Complex& z) {
  const Real scale = by_size(z, 0.25, kRaised, 1), x = z.x * scale;
  const Real larger =
      sqrt((abs(x) + hypot(x, z.y * scale)) * 0.5) * by_size(z, 2, 1 / std::sqrt(kRaised), 1);
  const Real smaller = abs(z.y) / select(is_zero(larger), 1, larger + larger);
  const Complex sizes = choose(z.x < 0, {smaller, larger}, {larger, smaller});
  return choose(is_infinite(z.y), {abs(z.y), z.y}, {sizes.x, copysign(sizes.y, z.y)});
}

// Past this, exp(x) is applied as two halves, between which a sine or a cosine comes.
Real would_overflow(const Complex& z, const Real& x) { return x > std::log(limits(z).max) - 1; }

Complex exponential(const Complex& z) {
  const Real is_split = would_overflow(z, z.x);
  const Real first = exp(select(is_split, z.x * 0.5, z.x)), second = select(is_split, first, 1);
  const Real has_no_angle = is_infinite(z.x) & !is_finite(z.y);
  const Real is_level = is_zero(z.y) | (has_no_angle & (z.x < 0));
  return {first * select(has_no_angle, 1, cos(z.y)) * second,
          select(is_level, copysign(0, z.y), first * sin(z.y) * second)};
}

Complex exponential_less_one(const Complex& z) {
  const Complex whole = exponential(z);
  const Real half = sin(z.y * 0.5), drop = half * half * 2;
  const Real near = select(is_zero(z.x) & !is_zero(z.y), -drop, expm1(z.x) * cos(z.y) - drop);
  return {select(abs(z.x) < 1, near, whole.x - 1), whole.y};
}

// sinh(x) is `odd * rest`, and cosh(x) is `even * rest`.
struct Hyperbolic {
  explicit Hyperbolic(const Complex& z) {
    const Real is_split = would_overflow(z, abs(z.x));
    rest = select(is_split, exp(abs(z.x) * 0.5), 1);
    odd = select(is_split, copysign(rest * 0.5, z.x), sinh(z.x));
    even = select(is_split, rest * 0.5, cosh(z.x));
    cosine = select((is_infinite(z.x) | is_zero(z.x)) & !is_finite(z.y), 1, cos(z.y));
  }

  Real rest, odd, even;
  Real cosine;  // 1 where only the sign would depend on it.
};

Complex hyperbolic_sine(const Complex& z) {
  const Hyperbolic h(z);
  return {h.odd * h.cosine * h.rest, select(is_zero(z.y), z.y, h.even * sin(z.y) * h.rest)};
}

Complex hyperbolic_cosine(const Complex& z) {
  const Hyperbolic h(z);
  const Real is_lost = is_zero(z.x) & !is_finite(z.y);
  return {
      select(is_lost, NAN, h.even * h.cosine * h.rest),
      select(is_zero(z.y), copysign(0, z.x) * z.y, select(is_lost, 0, h.odd * sin(z.y) * h.rest))};
}

Complex hyperbolic_tangent(const Complex& z) {
  const Real t = select(abs(z.y) < limits(z).eps, z.y, tan(z.y));
  const Real secant = t * t + 1, s = sinh(z.x), below = secant * s * s + 1;
  const Complex near{select(is_zero(z.x), z.x, secant * sqrt(s * s + 1) * s / below), t / below};
  const Real has_angle = is_finite(z.y) | is_finite(z.x);
  const Complex far{select(has_angle & !is_finite(z.y), NAN, copysign(1, z.x)),
                    select(has_angle, t / secant * exp(abs(z.x) * -2) * 4, copysign(0, z.y))};
  const Complex both = choose(abs(z.x) > 2 - std::log(limits(z).eps) / 2, far, near);
  return {both.x, select(is_zero(z.y), z.y, both.y)};
}

// The arcsine and the arccosine have this imaginary part, with opposite signs.
struct Arcs {
  explicit Arcs(const Complex& z)
      : less(root({1 - z.x, -z.y})),
        more(root({1 + z.x, z.y})),
        height(select(is_large(z), copysign(log_of_magnitude(z) + ln2, z.y),
                      asinh(less.x * more.y - less.y * more.x))) {}

  Complex less, more;
  Real height;
};

Complex arcsine(const Complex& z) {
  const Arcs arcs(z);
  const Real across =
      select(is_large(z), abs(z.y), arcs.less.x * arcs.more.x - arcs.less.y * arcs.more.y);
  return {select(is_zero(z.x), z.x, atan2(z.x, across)), arcs.height};
}

Complex arccosine(const Complex& z) {
  const Arcs arcs(z);
  const Real angle = select(is_large(z), atan2(abs(z.y), z.x), atan2(arcs.less.x, arcs.more.x) * 2);
  return {select(is_zero(z.x), pi / 2, angle), -arcs.height};
}

Complex hyperbolic_arctangent(const Complex& z) {
  const Real x = abs(z.x), gap = hypot(1 - x, z.y);
  const Complex near{select(gap < 0.001, (log(hypot(1 + x, z.y)) - log(gap)) * 0.5,
                            log1p(x * 4 / gap / gap) * 0.25),
                     atan2(z.y * 2, (1 - x) * (1 + x) - z.y * z.y) * 0.5};
  const Real half = hypot(x * 0.5, z.y * 0.5);
  const Complex far{select(is_infinite(half), 0, x * 0.25 / half / half),
                    select(equal(z.y, z.y), copysign(pi / 2, z.y), z.y)};
  const Complex both = choose(is_large(z) & equal(half, half), far, near);
  return {select(is_zero(x), z.x, copysign(both.x, z.x)), both.y};
}

Complex power(const Complex& a, const Complex& b) {
  const Real of_zero = select(b.x > 0, 0, b.x.number(NAN));
  const Complex raised = choose(is_zero(a.x) & is_zero(a.y), {of_zero, of_zero},
                                exponential(product(b, logarithm(a))));
  return choose(is_zero(b.x) & is_zero(b.y), {a.x.number(1), a.x.number(0)}, raised);
}

}  // namespace

// A circular function is a hyperbolic one with the parts exchanged, where that is odd.
Complex unary(Op op, const Complex& z) {
  switch (op) {
    case Op::Neg: return {-z.x, -z.y};
    case Op::Sqrt: return root(z);
    case Op::Exp: return exponential(z);
    case Op::Exp2: return exponential(times(z, ln2));
    case Op::Expm1: return exponential_less_one(z);
    case Op::Log: return logarithm(z);
    case Op::Log2: return times(logarithm(z), log2e);
    case Op::Log10: return times(logarithm(z), log10e);
    case Op::Log1p: return logarithm_of_one_more(z);
    case Op::Sinh: return hyperbolic_sine(z);
    case Op::Cosh: return hyperbolic_cosine(z);
    case Op::Tanh: return hyperbolic_tangent(z);
    case Op::Sin: return swapped(hyperbolic_sine(swapped(z)));
    case Op::Cos: return hyperbolic_cosine({-z.y, z.x});
    case Op::Tan: return swapped(hyperbolic_tangent(swapped(z)));
    case Op::Asin: return arcsine(z);
    case Op::Acos: return arccosine(z);
    case Op::Atanh: return hyperbolic_arctangent(z);
    case Op::Asinh: return swapped(arcsine(swapped(z)));
    case Op::Atan: return swapped(hyperbolic_arctangent(swapped(z)));
    case Op::Acosh: {
      const Complex arc = arccosine(z);
      return {abs(arc.y), copysign(arc.x, z.y)};
    }
    default: internal_error(cat(info(op).name, " has no complex formula"));
  }
}

Complex binary(Op op, const Complex& a, const Complex& b) {
  switch (op) {
    case Op::Add: return {a.x + b.x, a.y + b.y};
    case Op::Sub: return {a.x - b.x, a.y - b.y};
    case Op::Mul: return product(a, b);
    case Op::Div: return quotient(a, b);
    case Op::Pow: return power(a, b);
    default: internal_error(cat(info(op).name, " has no complex formula"));
  }
}

}  // namespace lazuli::passes::formula
