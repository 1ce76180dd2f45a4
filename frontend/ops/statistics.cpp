#include "lazuli/statistics.hpp"

#include <cmath>

#include "frontend/ops/complex.hpp"
#include "frontend/ops/compose.hpp"
#include "frontend/ops/composed.hpp"
#include "frontend/ops/library.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/sorting.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli {

using namespace frontend;

namespace {

using Weights = std::optional<NDArray>;

NDArray flattened(const NDArray& x) { return reshape(x, {x.size()}); }

NDArray totals(const NDArray& bins, std::int64_t count, const Weights& weights) {
  if (weights && weights->shape() != bins.shape())
    fail("the weights ", weights->shape(), " must have the shape ", bins.shape());
  const NDArray terms =
      weights ? flattened(widened(*weights)) : literal(1, DType::Int64, bins.device());
  const DType dtype = ir::is_inexact(terms.dtype()) ? terms.dtype() : DType::Int64;
  const NDArray sums = scatter_add(
      broadcast_to(literal(0, widest_type(dtype, bins.device()), bins.device()), {count}),
      flattened(bins), terms);
  return sums.astype(weights && ir::is_half(weights->dtype()) ? weights->dtype() : dtype);
}

NDArray count_bins(const NDArray& x, const Weights& weights, std::int64_t length) {
  if (x.ndim() != 1 || ir::is_inexact(x.dtype()))
    fail("it counts 1-D integers, not ", x.dtype(), ' ', x.shape());
  if (length < 0) fail("minlength must not be negative");
  const NDArray bins = x.astype(DType::Int64);
  if (Internals::node(x)->is_symbolic() && length == 0 && x.size() > 0)
    fail("inside a trace the largest value is not known; give the number of bins as minlength");
  if (Internals::node(x)->is_symbolic())  // A negative value must not count from the end.
    return totals(where(bins < 0, minimum(bins, -length - 1), bins), length, weights);
  if (x.size() > 0) {
    const std::vector<std::int64_t> ends = stack({min(bins), max(bins)}).to_vector<std::int64_t>();
    if (ends[0] < 0 || ends[1] >= ir::kMaxElements)
      fail("each value must be from 0 to 2^56, and one is ", ends[ends[0] < 0 ? 0 : 1]);
    length = std::max(length, ends[1] + 1);
  }
  const DeferredIndexChecks in_range;
  return totals(bins, length, weights);
}

// What lies outside goes to a spare bin.
Histogram counted(const NDArray& x, const NDArray& edges, const NDArray& bins,
                  const Weights& weights) {
  const std::int64_t count = edges.size() - 1;
  const DeferredIndexChecks in_range;
  return {totals(where(x >= edges(0) && x <= edges(-1), bins, count), count + 1,
                 weights)(Slice{0, count}),
          edges};
}

enum class Nans : bool { Spread, LeftOut };

// `between(a, b, t)` gives the value that is the share t of the way from a to b.
NDArray ranked(const NDArray& x, const NDArrayOrScalar& given, const Axes& axes, KeepDims keep,
               Nans nans, const auto& between) {
  const DType precise = backends::widest_float(x.device());
  const NDArray q = as_array(given, {precise, x.device()}), is_valid = q >= 0 && q <= 1;
  const NDArrayOrScalar::Scalar* number = given.is_scalar() ? &Internals::scalar(given) : nullptr;
  if (number != nullptr
          ? !std::visit([](double n) { return n >= 0 && n <= 1; }, *number)
          : !Internals::node(q)->is_symbolic() && !all(is_valid).template item<bool>())
    fail("q must be from 0 to 1");
  const Shape shape = ir::joined({q.shape(), shape_after(x, axes, keep)});
  const NDArray rows = as_rows(x, axes), nan = literal(NAN, float_type(x.dtype()), x.device());
  if (rows.shape(-1) == 0) return broadcast_to(nan, shape);

  const NDArray sorted = sort(rows), shares = flattened(where(is_valid, q, 0));
  const NDArray count =
      nans == Nans::LeftOut
          ? count_nonzero(!isnan(rows), -1, keepdims)
          : broadcast_to(full_like(literal(0, DType::Int64, x.device()), rows.shape(-1)),
                         Shape(rows.ndim(), 1));
  const NDArray last = maximum(count - 1, 0), place = shares * last.astype(precise),
                below = minimum(place.astype(DType::Int64), last);
  const DeferredIndexChecks in_range;
  const auto at = [&](const NDArray& index) {
    return as_wide_float(take_along_axis(sorted, index, -1));
  };
  const NDArray a = at(below), b = at(minimum(below + 1, last)),
                t = (place - below.astype(precise)).astype(a.dtype());
  const NDArray value = where(isfinite(b - a) || (t > 0 && a != b), between(a, b, t), a);
  const NDArray found =
      where(isnan(at(last)) || !flattened(is_valid), nan, value.astype(nan.dtype()));
  return reshape(moveaxis(found, -1, 0), shape);
}

// From the nearer end, so that it is monotonic.
NDArray interpolated(const NDArray& a, const NDArray& b, const NDArray& t) {
  return where(t < 0.5, a + (b - a) * t, b - (b - a) * (1 - t));
}
NDArray middle(const NDArray& a, const NDArray& b, const NDArray& t) {
  return where(t == 0 || a == b, where(t == 0, a, a + (b - a) * 0.5), a * 0.5 + b * 0.5);
}

NDArray nan_as(const NDArray& x, double value) {
  return ir::is_inexact(x.dtype()) ? where(isnan(x), literal(value, x), x) : x;
}

NDArray nan_extreme(const NDArray& x, const Axes& axes, KeepDims keep, bool is_max) {
  const NDArray found =
      is_max ? max(nan_as(x, -HUGE_VAL), axes, keep) : min(nan_as(x, HUGE_VAL), axes, keep);
  return is_floating(x.dtype()) ? where(all(isnan(x), axes, keep), literal(NAN, x), found) : found;
}

NDArray nan_position(const NDArray& x, const Axes& axes, KeepDims keep, bool is_max) {
  const NDArray is_extreme = x == nan_extreme(x, axes, keepdims, is_max);
  return where(any(is_extreme, axes, keep), argmax(is_extreme, axes, keep), -1);
}

}  // namespace

NDArray bincount(const NDArray& x, std::int64_t minlength, SourceLocation where) {
  const Operation operation("bincount", where);
  return count_bins(x, std::nullopt, minlength);
}

NDArray bincount(const NDArray& x, const NDArray& weights, std::int64_t minlength,
                 SourceLocation where) {
  const Operation operation("bincount", where);
  return count_bins(x, weights, minlength);
}

// Arithmetic finds the bin, and the edges themselves then settle a value that lies next to one.
Histogram histogram(const NDArray& x, std::int64_t bins,
                    std::optional<std::pair<double, double>> range, const Weights& weights,
                    SourceLocation where) {
  const Operation operation("histogram", where);
  if (bins < 1) fail("it needs at least one bin, not ", bins);
  check_shape({bins});
  if (range && !(range->first <= range->second && std::isfinite(range->second - range->first)))
    fail("the range must be finite and ascending");
  const DType precise = backends::widest_float(x.device()),
              dtype = is_floating(x.dtype()) ? x.dtype() : precise;
  const NDArray values = stop_gradient(x).astype(dtype), wide = values.astype(precise),
                zero = literal(0, wide);
  NDArray low = full_like(zero, range ? range->first : 0),
          high = full_like(zero, range ? range->second : 1);
  if (!range && x.size() > 0) {
    const NDArray is_finite = isfinite(wide), has_finite = any(is_finite);
    low = lazuli::where(has_finite, min(lazuli::where(is_finite, wide, HUGE_VAL)), low);
    high = lazuli::where(has_finite, max(lazuli::where(is_finite, wide, -HUGE_VAL)), high);
  }
  const NDArray margin = lazuli::where(low == high, 0.5, zero), first = low - margin,
                last = high + margin, step = (last - first) / bins;
  const auto edge = [&](const NDArray& k) {
    return lazuli::where(k == bins, last, k * step + first).astype(dtype);
  };
  const NDArray guess = clip(floor((wide - first) * (1 / step)), 0, bins - 1);
  const NDArray bin = lazuli::where(values < edge(guess), guess - 1,
                                    lazuli::where(values >= edge(guess + 1), guess + 1, guess));
  return counted(values, edge(positions({bins + 1}, x.device()).astype(precise)),
                 clip(bin, 0, bins - 1).astype(DType::Int64), weights);
}

Histogram histogram(const NDArray& x, const NDArray& edges, const Weights& weights,
                    SourceLocation where) {
  const Operation operation("histogram", where);
  if (edges.ndim() != 1 || edges.size() < 2)
    fail("the edges must be 1-D and at least two, not ", edges.shape());
  if (!Internals::node(edges)->is_symbolic() &&
      !all(edges(Slice{.stop = -1}) <= edges(Slice{.start = 1})).item<bool>())
    fail("the edges must be ascending");
  return counted(x, edges, searchsorted(edges(Slice{1, -1}), x, Side::Right), weights);
}

NDArray median(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("median", where);
  return ranked(x, 0.5, axes, keep, Nans::Spread, middle);
}

NDArray nanmedian(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanmedian", where);
  return ranked(x, 0.5, axes, keep, Nans::LeftOut, middle);
}

NDArray quantile(const NDArray& x, const NDArrayOrScalar& q, const Axes& axes, KeepDims keep) {
  const Operation operation("quantile", q);
  return ranked(x, q, axes, keep, Nans::Spread, interpolated);
}

NDArray nanquantile(const NDArray& x, const NDArrayOrScalar& q, const Axes& axes, KeepDims keep) {
  const Operation operation("nanquantile", q);
  return ranked(x, q, axes, keep, Nans::LeftOut, interpolated);
}

NDArray cov(const NDArray& x, std::int64_t ddof, SourceLocation where) {
  const Operation operation("cov", where);
  if (x.ndim() != 1 && x.ndim() != 2)
    fail("it takes a 1-D array or a matrix, not the shape ", x.shape());
  const NDArray rows = as_wide_float(x.ndim() == 1 ? expand_dims(x, 0) : x),
                centred = rows - mean(rows, 1, keepdims);
  const double degrees =
      std::max(static_cast<double>(x.shape(-1)) - static_cast<double>(ddof), 0.0);
  return squeeze(matmul(centred, adjoint(centred)) / degrees).astype(float_type(x.dtype()));
}

NDArray nansum(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nansum", where);
  return sum(nan_as(x, 0), axes, keep);
}

NDArray nanprod(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanprod", where);
  return prod(nan_as(x, 1), axes, keep);
}

NDArray nanmax(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanmax", where);
  return nan_extreme(x, axes, keep, true);
}

NDArray nanmin(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanmin", where);
  return nan_extreme(x, axes, keep, false);
}

NDArray nanargmax(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanargmax", where);
  return nan_position(x, axes, keep, true);
}

NDArray nanargmin(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanargmin", where);
  return nan_position(x, axes, keep, false);
}

NDArray nanmean(const NDArray& x, const Axes& axes, KeepDims keep, SourceLocation where) {
  const Operation operation("nanmean", where);
  if (!ir::is_inexact(x.dtype())) return mean(x, axes, keep);
  return (nansum(widened(x), axes, keep) / count_nonzero(!isnan(x), axes, keep)).astype(x.dtype());
}

NDArray nanvar(const NDArray& x, const Axes& axes, KeepDims keep, std::int64_t ddof,
               SourceLocation where) {
  const Operation operation("nanvar", where);
  const NDArray wide = as_wide_float(x), degrees = count_nonzero(!isnan(wide), axes, keep) - ddof;
  const NDArray squares =
      sum(squared_magnitude(lazuli::where(isnan(wide), 0, wide - nanmean(wide, axes, keepdims))),
          axes, keep);
  return lazuli::where(degrees > 0, squares / maximum(degrees, 1), NAN)
      .astype(ir::part_type(float_type(x.dtype())));
}

NDArray nanstd(const NDArray& x, const Axes& axes, KeepDims keep, std::int64_t ddof,
               SourceLocation where) {
  const Operation operation("nanstd", where);
  const NDArray variance = nanvar(as_wide_float(x), axes, keep, ddof);
  // As in `stddev`, the derivative at equal values is 0.
  return lazuli::where(variance == 0, 0, sqrt(lazuli::where(variance == 0, 1, variance)))
      .astype(ir::part_type(float_type(x.dtype())));
}

NDArray nancumsum(const NDArray& x, Axis axis, SourceLocation where) {
  const Operation operation("nancumsum", where);
  return cumsum(nan_as(x, 0), axis);
}

NDArray nancumprod(const NDArray& x, Axis axis, SourceLocation where) {
  const Operation operation("nancumprod", where);
  return cumprod(nan_as(x, 1), axis);
}

}  // namespace lazuli
