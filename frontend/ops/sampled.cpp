#include "lazuli/sampled.hpp"

#include "frontend/ops/compose.hpp"
#include "frontend/ops/composed.hpp"
#include "lazuli/convolution.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/sorting.hpp"

namespace lazuli {

using namespace frontend;

namespace {

// Integers, such as timestamps, may differ by less than a float32 shows.
DType working_type(DType result, bool has_integers, Device device) {
  return has_integers ? widest_type(result, device) : ir::widen_half(result);
}

}  // namespace

NDArray diff(const NDArray& x, std::int64_t order, Axis axis, SourceLocation where) {
  const Operation operation("diff", where);
  const std::int64_t moving = normalize_axis(axis, x);
  if (order < 0) fail("the order must not be negative");
  NDArray y = x;
  for (; order > 0 && y.shape(moving) > 0; --order) {
    const NDArray later = y(along(moving, Slice{.start = 1})),
                  earlier = y(along(moving, Slice{.stop = -1}));
    y = y.dtype() == DType::Bool ? later != earlier : later - earlier;
  }
  return y;
}

NDArray gradient(const NDArray& x, const NDArrayOrScalar& spacing, Axis axis) {
  const Operation operation("gradient", spacing);
  const std::int64_t moving = normalize_axis(axis, x), count = x.shape(moving);
  if (count < 2)
    fail("a slope needs two samples, and axis ", moving, " of the shape ", x.shape(), " has ",
         count);
  const NDArrayOrScalar samples = x;
  const Common common = common_type({&samples, &spacing});
  const bool has_integers =
      is_integer(x.dtype()) || (!spacing.is_scalar() && is_integer(spacing.array().dtype()));
  const DType dtype = float_type(common.dtype),
              wide = working_type(dtype, has_integers, x.device());
  const NDArray f = x.astype(wide), h = as_array(spacing, {ir::part_type(wide), x.device()});
  const auto cut = [&](const NDArray& y, std::int64_t first, std::int64_t last) {
    return y(along(moving, Slice{first, last}));
  };
  const NDArray rises = diff(f, 1, moving);
  if (h.ndim() == 0) {
    const NDArray inner = (cut(f, 2, count) - cut(f, 0, count - 2)) / (h + h);
    return concatenate({cut(rises, 0, 1) / h, inner, cut(rises, count - 2, count) / h}, moving)
        .astype(dtype);
  }
  if (h.shape() != Shape{count})
    fail("the coordinates ", h.shape(), " must be one for each of the ", count, " samples");
  Shape line(x.ndim(), 1);
  line[moving] = count - 1;
  // The slope of the parabola through three samples.
  const NDArray steps = reshape(diff(h), line), slopes = rises / steps;
  const NDArray before = cut(steps, 0, count - 2), after = cut(steps, 1, count);
  const NDArray inner =
      (cut(slopes, 0, count - 2) * after + cut(slopes, 1, count) * before) / (before + after);
  return concatenate({cut(slopes, 0, 1), inner, cut(slopes, count - 2, count)}, moving)
      .astype(dtype);
}

NDArray interp(const NDArrayOrScalar& x, const NDArray& xp, const NDArray& fp,
               const std::optional<NDArrayOrScalar>& left,
               const std::optional<NDArrayOrScalar>& right) {
  const Operation operation("interp", x);
  if (xp.ndim() != 1 || xp.size() == 0 || fp.shape() != xp.shape())
    fail("xp ", xp.shape(), " and fp ", fp.shape(), " must be 1-D, with one size of at least 1");
  const NDArrayOrScalar places = xp, values = fp;
  if (is_complex(common_type({&x, &places}).dtype)) fail("only fp may be complex");
  const DType dtype = float_type(common_type({&x, &places, &values}).dtype),
              wide =
                  working_type(dtype, is_integer(xp.dtype()) || is_integer(common_type({&x}).dtype),
                               xp.device());
  const NDArray at = as_array(x, {ir::part_type(wide), xp.device()}), knots = xp.astype(at.dtype()),
                f = fp.astype(wide);
  const NDArray first = searchsorted(knots(Slice{1, -1}), at, Side::Right),
                second = minimum(first + 1, xp.size() - 1);
  const DeferredIndexChecks in_range;
  const NDArray x0 = take(knots, first), x1 = take(knots, second), f0 = take(f, first),
                f1 = take(f, second);
  const NDArray slope = (f1 - f0) / where(x0 == x1, 1, x1 - x0);
  // An infinite sample spoils no other.
  const NDArray line = where(isfinite(slope), slope * (at - x0) + f0,
                             where(at == x0, f0, where(isnan(at), at, f0 + f1)));
  const auto beyond = [&](const std::optional<NDArrayOrScalar>& given, std::int64_t end) {
    return given ? as_array(*given, {wide, xp.device()}) : f(end);
  };
  return where(at < knots(0), beyond(left, 0),
               where(at > knots(-1), beyond(right, -1), where(at == x1, f1, line)))
      .astype(dtype);
}

NDArray convolve(const NDArray& a, const NDArray& v, ConvolveMode mode, SourceLocation where) {
  const Operation operation("convolve", where);
  if (a.ndim() != 1 || v.ndim() != 1 || a.size() == 0 || v.size() == 0)
    fail("it takes 1-D arrays that are not empty, not the shapes ", a.shape(), " and ", v.shape());
  if (a.size() < v.size()) return convolve(v, a, mode);
  const DType dtype = ir::promote(Operation::site(), a.dtype(), v.dtype());
  const std::int64_t count = a.size(), taps = v.size();
  const NDArray signal = widened(a, dtype), filter = flip(widened(v, dtype));
  // The derivative of the windows would be stored whole, and that of a convolution is another one.
  const NDArray inside =
      Tracing::is_differentiating() && is_floating(dtype)
          ? conv(reshape(signal, {1, 1, count}), reshape(filter, {1, 1, taps}))(0, 0)
          : sum(sliding_windows(signal, taps) * filter, -1);
  if (mode == ConvolveMode::Valid || taps == 1) return inside.astype(dtype);
  // At an end, a tap that is infinite must not meet the padding.
  const auto at_end = [&](const NDArray& samples, const Widths& widths) {
    const NDArray is_real = sliding_windows(
        pad(broadcast_to(literal(1, DType::Bool, a.device()), samples.shape()), widths), taps);
    return sum(lazuli::where(is_real, sliding_windows(pad(samples, widths), taps) * filter,
                             literal(0, filter)),
               -1);
  };
  const bool is_full = mode == ConvolveMode::Full;
  const std::int64_t before = is_full ? taps - 1 : taps / 2,
                     after = is_full ? taps - 1 : (taps - 1) / 2;
  std::vector<NDArray> pieces{at_end(signal(Slice{0, taps - 1}), {{before, 0}}), inside};
  if (after > 0) pieces.push_back(at_end(signal(Slice{count - taps + 1, count}), {{0, after}}));
  return concatenate(pieces).astype(dtype);
}

}  // namespace lazuli
