// The weights depend only on shapes, so they are worked out on the host. The rest is a gather and a
// sum.
#include "lazuli/resize.hpp"

#include <algorithm>
#include <cmath>

#include "frontend/record.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;

namespace {

double weight_at(double distance, const InterpolationFilter& filter) {
  const double d = std::abs(distance) / filter.width;
  if (filter.method == Interpolation::Linear) return std::max(1 - d, 0.0);
  const double a = filter.cubic_slope;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

}  // namespace

NDArray interpolate(const NDArray& x, const std::vector<double>& positions, Axis axis,
                    const InterpolationFilter& filter, SourceLocation where) {
  const Operation operation("interpolate", where);
  const std::int64_t along = normalize_axis(axis, x);
  const std::int64_t count = std::ssize(positions);
  const auto last = static_cast<double>(x.shape(along) - 1);
  if (!(filter.width >= 1 && filter.width <= std::max(last + 1, 1.0) * 4))
    fail("the filter's width must be from 1 to four times the axis, not ", filter.width);
  if (!std::ranges::all_of(positions, [](double position) { return std::isfinite(position); }))
    fail("every position must be finite");
  const auto inside = [&](double place) {
    return static_cast<std::int64_t>(std::max(std::min(place, last), 0.0));
  };
  std::vector<std::int64_t> indices;
  if (filter.method == Interpolation::Nearest) {
    for (const double position : positions) indices.push_back(inside(std::floor(position + 0.5)));
    return take(x, host_array(indices, {count}, x.device()), along);
  }

  const double reach = filter.width * (filter.method == Interpolation::Linear ? 1 : 2);
  const auto taps = static_cast<std::int64_t>(std::ceil(2 * reach));
  std::vector<double> weights;
  for (const double position : positions) {
    double total = 0;
    for (std::int64_t k = 1; k <= taps; ++k) {
      const double place = std::floor(position - reach) + static_cast<double>(k);
      const double weight = filter.repeats_edge || (place >= 0 && place <= last)
                                ? weight_at(place - position, filter)
                                : 0;
      // A neighbour of no weight must not bring in an infinity.
      indices.push_back(inside(weight == 0 ? std::round(position) : place));
      total += weights.emplace_back(weight);
    }
    for (double& weight : std::span(weights).last(taps))
      weight = total != 0 ? weight / total : 1.0 / static_cast<double>(taps);
  }
  const DType wide = ir::widen_half(float_type(x.dtype()));
  const Shape shape = ir::joined({{count, taps}, Shape(x.ndim() - 1 - along, 1)});
  const NDArray factors =
      wide == DType::Float64
          ? host_array(weights, shape, x.device())
          : host_array(std::vector<float>(weights.begin(), weights.end()), shape, x.device());
  return sum(take(x, host_array(indices, {count, taps}, x.device()), along).astype(wide) * factors,
             along + 1)
      .astype(float_type(x.dtype()));
}

NDArray resize(const NDArray& x, const Shape& sizes, const ResizeOptions& options,
               SourceLocation where) {
  const Operation operation("resize", where);
  if (std::ssize(sizes) > x.ndim())
    fail("the sizes ", sizes, " are too many for the shape ", x.shape());
  const std::size_t first = x.ndim() - sizes.size();
  check_shape(ir::joined({ir::part(x.shape(), 0, first), sizes}));
  const DType dtype = options.method == Interpolation::Nearest ? x.dtype() : float_type(x.dtype());
  NDArray result = x.astype(ir::widen_half(dtype));
  for (std::size_t i = sizes.size(); i-- > 0;) {
    const auto from = static_cast<double>(x.shape(first + i)), to = static_cast<double>(sizes[i]);
    if (from == to) continue;
    const double step = !options.align_corners ? from / std::max(to, 1.0)
                        : to > 1               ? (from - 1) / (to - 1)
                                               : 0;
    std::vector<double> positions(sizes[i]);
    for (double place = 0; double& position : positions) {
      // Dividing last keeps a whole position whole, so that the corners are met exactly.
      position = options.align_corners ? place * (from - 1) / std::max(to - 1, 1.0)
                                       : (place + 0.5) * from / to - 0.5;
      ++place;
    }
    const InterpolationFilter smooth{options.method, std::max(step, 1.0), -0.5, false};
    result = interpolate(result, positions, first + i,
                         options.antialias ? smooth : InterpolationFilter{options.method});
  }
  return result.astype(dtype);
}

}  // namespace lazuli
