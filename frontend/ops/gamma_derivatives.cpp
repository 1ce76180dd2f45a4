// With the concentration a, z = log(x) has the density p = exp(a * z - x) / Gamma(a), and the
// cumulative probability F. With c = z - digamma(a), differentiating F(a, z(a)) = constant gives
//
//   z'  = -F_a / p                             F_a  = the integral of p * c
//   z'' = -F_aa / p - 2 c z' - (a - x) z'^2    F_aa = the integral of p * (c^2 - trigamma(a))
//
// Both integrals run up to z. Over the whole line they are 0, so either tail can serve.
#include "frontend/ops/gamma_derivatives.hpp"

#include <array>
#include <cmath>

#include "frontend/lazy/record.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli::frontend {
namespace {

struct Derivatives {
  NDArray first;
  NDArray second;
};

// 0, 1, 2 and so on, in the type of `like`.
NDArray steps(std::int64_t count, const NDArray& like) {
  return positions({count}, like.device()).astype(like.dtype());
}

// `digamma(a) - log(a)` and `trigamma(a)`. A recurrence moves `a` to where Stirling's series holds.
Derivatives of_log_gamma(const NDArray& a) {
  constexpr int kShift = 10;
  constexpr std::array kBernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};
  const NDArray skipped = 1 / (expand_dims(a, -1) + steps(kShift, a)), r = 1 / (a + kShift);
  Derivatives series{literal(0, a), literal(0, a)};
  for (std::size_t k = kBernoulli.size(); k > 0; --k) {
    series.first = (series.first + kBernoulli[k - 1] / (2.0 * k)) * r * r;
    series.second = (series.second + kBernoulli[k - 1]) * r * r;
  }
  return {log1p(kShift / a) - sum(skipped, -1) - 0.5 * r - series.first,
          sum(square(skipped), -1) + r * (1 + 0.5 * r + series.second)};
}

// Integrates over the tail that leads away from the bulk. The trapezoidal rule converges fast once
// the distance from z is written as exp(t - exp(-t)), in units over which the density falls.
Derivatives by_quadrature(const NDArray& x, const NDArray& a) {
  const bool is_precise = x.dtype() == DType::Float64;
  const double spacing = is_precise ? 0.125 : 0.25;
  const NDArray t = steps(is_precise ? 64 : 28, x) * spacing - (is_precise ? 3.5 : 2.75);
  const NDArray nodes = exp(t - exp(-t)), weights = spacing * nodes * (1 + exp(-t));

  const auto [excess, trigamma] = of_log_gamma(a);
  const NDArray c = log(x / a) - excess, side = where(x > a + 1, literal(1, c), literal(-1, c));
  const NDArray unit = side / (abs(x - a) + sqrt(x));
  const auto each = [](const NDArray& v) { return expand_dims(v, -1); };
  const NDArray u = each(unit) * nodes, moved = each(c) + u;
  const NDArray density = weights * exp(each(a - x) * u - each(x) * (expm1(u) - u));
  const NDArray first = unit * sum(density * moved, -1);
  return {first, unit * sum(density * (square(moved) - each(trigamma)), -1) -
                     first * (2 * c + (a - x) * first)};
}

// The expansions for a large concentration, at which the terms above cancel.
Derivatives by_series(const NDArray& x, const NDArray& a) {
  const NDArray e = (x - a) / a;
  const NDArray first = (1 + (1.0 / 6 - e / 4) / a - e * (0.5 - e * (1.0 / 3 - e / 4))) / a;
  return {first, (e * (0.75 - e * (7.0 / 12)) - 1 - 5.0 / 12 / a) / a / a};
}

}  // namespace

NDArray with_implicit_derivatives(const NDArray& sample, const NDArray& concentration) {
  NDArray x = stop_gradient(sample);
  if (!Internals::node(concentration)->is_symbolic()) return x;
  const NDArray a = stop_gradient(concentration), change = concentration - a;
  const NDArray is_large = a > (x.dtype() == DType::Float64 ? 1e7 : 3000);
  const Derivatives near = by_quadrature(x, a), far = by_series(x, a);
  // Taylor's polynomial, and a term whose third derivative is the first that is not 0.
  const NDArray taylor = change * (where(is_large, far.first, near.first) +
                                   0.5 * change * where(is_large, far.second, near.second));
  const NDArray moved = x * exp(taylor + power(change, 2.5));
  // The simplify pass knows that this difference is 0, and so drops all of the above from a draw.
  const NDArray finite = where(abs(moved) < literal(HUGE_VAL, x), moved, literal(0, x));
  return x - (stop_gradient(finite) - finite);
}

}  // namespace lazuli::frontend
