// The rules of `prod` and `cumprod`. They multiply the other factors, because to divide the product
// by a factor would be wrong at zeros, and where it underflows. But a product of some factors can
// overflow where that of all does not, and then they do divide.
#include <limits>

#include "backends/registry.hpp"
#include "frontend/transforms/derivatives.hpp"
#include "frontend/transforms/rule_steps.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli::frontend {
namespace {

using ir::Dims;

NDArray product_of_earlier(const NDArray& x, std::int64_t axis) {
  return cumprod(shifted(x, axis, 1, 1), axis);
}

NDArray product_of_others(const NDArray& x, const Dims& axes) {
  Dims order = axes;
  for (std::int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (!ir::contains(axes, axis)) order.push_back(axis);
  }
  const NDArray moved = transpose(x, order);
  const NDArray fibers = reshape(moved, {ir::element_count(ir::permuted(x.shape(), axes)), -1});
  const NDArray others =
      product_of_earlier(fibers, 0) * flip(product_of_earlier(flip(fibers, 0), 0), 0);
  return transpose(reshape(others, moved.shape()), ir::inverse_order(order));
}

// `numerator / denominator` where `is_chosen`, and else `otherwise`. Elsewhere the division is 0 /
// 1, so that its derivative is finite.
NDArray quotient_where(const NDArray& is_chosen, const NDArray& numerator,
                       const NDArray& denominator, const NDArray& otherwise) {
  return where(is_chosen, where(is_chosen, numerator, 0) / where(is_chosen, denominator, 1),
               otherwise);
}

// `factor * x`. Where `is_exact`, an operand that is not finite stands for a number that has
// overflowed, so zero times it is zero.
NDArray times(const NDArray& factor, const NDArray& x, const NDArray& is_exact) {
  const NDArray largest = literal(x.dtype() == DType::Float64 ? std::numeric_limits<double>::max()
                                                              : std::numeric_limits<float>::max(),
                                  x);
  const NDArray is_huge = is_exact && isinf(factor);
  return where(is_exact && factor == 0 && !isfinite(x), 0, x) *
         where(is_huge, where(factor < 0, -largest, largest), factor) * where(is_huge, largest, 1);
}

}  // namespace

NDArray without_overflow(const NDArray& others, const NDArray& own, const NDArray& product) {
  const NDArray is_out_of_range =
      isnan(others) || (isinf(others) && own != 0) || (others == 0 && product != 0);
  return quotient_where(is_out_of_range && isfinite(product), product, where(own == 0, 1, own),
                        others);
}

NDArray pull_back_prod(const Application& op, const NDArray& g) {
  const NDArray& x = op.x[0];
  const Dims& axes = op.traced.attributes.axes();
  const Shape kept = ir::reduced_shape(x.shape(), axes, keepdims);
  // The reduction may have met a zero only after it had overflowed.
  const NDArray is_zero = any(x == 0, axes, keepdims) && all(isfinite(x), axes, keepdims);
  return reshape(g, kept) *
         without_overflow(product_of_others(x, axes), x, where(is_zero, 0, reshape(op.y, kept)));
}

// Element i is the product of those before it, times s[i] = g[i] + x[i + 1] * s[i + 1]. Each round
// doubles the number of terms that s has. In float64, no run of factors between two float32
// products can overflow, unless it follows a zero.
NDArray pull_back_cumprod(const Application& op, const NDArray& g) {
  const std::int64_t axis = op.traced.attributes.axis();
  const NDArray x = op.x[0].astype(backends::widest_float(g.device()));
  const NDArray is_exact = all(isfinite(x) && isfinite(g), axis, keepdims);
  NDArray s = g.astype(x.dtype()), factor = shifted(x, axis, -1, 0);
  for (std::int64_t reach = 1; reach < x.shape(axis); reach *= 2) {
    s = s + times(factor, shifted(s, axis, -reach, 0), is_exact);
    factor = times(factor, shifted(factor, axis, -reach, 0), is_exact);
  }
  NDArray share = times(product_of_earlier(x, axis), s, is_exact).astype(g.dtype());
  if (x.dtype() != g.dtype()) return share;
  const NDArray later = flip(cumsum(flip(g * op.y, axis), axis), axis);
  return quotient_where(!isfinite(share) && isfinite(later) && x != 0, later, x, share);
}

}  // namespace lazuli::frontend
