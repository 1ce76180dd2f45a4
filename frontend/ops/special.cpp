// Special functions that are made of primitives.
#include <array>
#include <numbers>
#include <ranges>

#include "frontend/ops/compose.hpp"
#include "frontend/ops/composed.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli {

using namespace frontend;
using Operand = const NDArrayOrScalar&;

namespace {

// It moves the operand up to where Stirling's series converges, and reflects a negative one. The
// derivatives of these ops are those of the function.
NDArray digamma_of(const NDArray& given) {
  constexpr std::array kSeries{1 / 12.0,  -1 / 120.0,     1 / 252.0, -1 / 240.0,
                               1 / 132.0, -691 / 32760.0, 1 / 12.0};
  const NDArray x = widened(given), is_reflected = x < literal(0, x);
  const auto number = [&](double value) { return literal(value, x); };
  const int shift = x.dtype() == DType::Float64 ? 10 : 4;
  const NDArray z = where(is_reflected, number(1) - x, x), y = z + number(shift),
                inverse = reciprocal(y);
  NDArray series = number(0), passed = reciprocal(z + number(shift - 1));
  for (const double term : kSeries | std::views::reverse)
    series = (series + number(term)) * square(inverse);
  for (int k = shift - 2; k >= 0; --k) passed += reciprocal(k > 0 ? z + number(k) : z);
  const NDArray direct = log(y) - number(0.5) * inverse - series - passed;
  const NDArray turn = where(is_reflected, x - round(x), number(0.25)),
                pi = number(std::numbers::pi);
  const NDArray reflected = where(turn == number(0), number(NAN), direct - pi / tan(pi * turn));
  return where(is_reflected, reflected, direct).astype(given.dtype());
}

// Adding a little more than half a unit in the last place rounds to the neighbour (Rump and others,
// "Computing predecessor and successor in rounding to nearest", 2009). Small numbers are scaled up
// for that, and the smallest have equal steps.
NDArray neighbour(const NDArray& a, const NDArray& b) {
  const FloatInfo limits = finfo(a.dtype());
  const auto number = [&](double value) { return literal(value, a); };
  const NDArray x = stop_gradient(a), sign = where(a < b, number(1), number(-1));
  const NDArray scale = where(abs(x) < number(4 * limits.smallest_normal / limits.eps),
                              number(4 / limits.eps), number(1));
  const NDArray scaled = x * scale;
  const NDArray far =
      (scaled + sign * (number(limits.eps / 2 * (1 + limits.eps)) * abs(scaled))) / scale;
  const NDArray near = x + sign * number(limits.smallest_normal * limits.eps);
  const NDArray next = where(abs(x) < number(2 * limits.smallest_normal),
                             where(near == number(0), copysign(near, x), near),
                             where(isinf(x), copysign(number(limits.max), x), far));
  return where(a == b || isnan(b), stop_gradient(b), next);
}

}  // namespace

NDArray digamma(Operand x) {
  const Operation operation("digamma", x);
  const Common common = common_type({&x});
  return composed(common, float_type(common.dtype), digamma_of, x);
}

NDArray nextafter(Operand a, Operand b) {
  const Operation operation("nextafter", a, b);
  Common common = common_type({&a, &b});
  common.is_weak = false;  // A neighbour belongs to one type.
  return composed(common, float_type(common.dtype), neighbour, a, b);
}

}  // namespace lazuli
