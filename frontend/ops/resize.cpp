// The weights depend only on shapes, so they are worked out on the host. The rest is a gather and a
// sum.
#include "lazuli/resize.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "frontend/lazy/host_array.hpp"
#include "frontend/lazy/record.hpp"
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

// The tables can be many times the result's size. So they are written straight into buffers, which
// a memory limit counts before they are made.
template <class T, class Fill>
NDArray table(const Shape& shape, Device device, const Fill& fill) {
  const DefaultDevice place(device);
  return make_array(shape, dtype_of<T>, [&](std::span<std::byte> bytes) {
    fill(std::span(reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)));
  });
}

// The elements of an axis that each of `count` positions is made of.
struct Neighbours {
  [[nodiscard]] double reach() const {
    return filter.width * (filter.method == Interpolation::Linear ? 1 : 2);
  }
  [[nodiscard]] std::int64_t taps() const {
    return static_cast<std::int64_t>(std::ceil(2 * reach()));
  }
  [[nodiscard]] std::int64_t inside(double place) const {
    return static_cast<std::int64_t>(std::max(std::min(place, last), 0.0));
  }
  [[nodiscard]] double place_of(double position, std::int64_t tap) const {
    return std::floor(position - reach()) + static_cast<double>(tap + 1);
  }
  [[nodiscard]] double weight_of(double position, std::int64_t tap) const {
    const double place = place_of(position, tap);
    return filter.repeats_edge || (place >= 0 && place <= last)
               ? weight_at(place - position, filter)
               : 0;
  }

  [[nodiscard]] NDArray nearest(Device device) const {
    return table<std::int64_t>({count}, device, [&](std::span<std::int64_t> indices) {
      for (std::int64_t i = 0; i < count; ++i)
        indices[i] = inside(std::floor(position_of(i) + 0.5));
    });
  }

  [[nodiscard]] NDArray indices(Device device) const {
    const std::int64_t width = taps();
    return table<std::int64_t>({count, width}, device, [&](std::span<std::int64_t> all) {
      for (std::int64_t i = 0; i < count; ++i) {
        const double position = position_of(i);
        // A neighbour of no weight must not bring in an infinity.
        for (std::int64_t k = 0; k < width; ++k) {
          all[i * width + k] =
              inside(weight_of(position, k) == 0 ? std::round(position) : place_of(position, k));
        }
      }
    });
  }

  template <class T>
  [[nodiscard]] NDArray weights(const Shape& shape, Device device) const {
    const std::int64_t width = taps();
    return table<T>(shape, device, [&](std::span<T> all) {
      for (std::int64_t i = 0; i < count; ++i) {
        const double position = position_of(i);
        double total = 0;
        for (std::int64_t k = 0; k < width; ++k) total += weight_of(position, k);
        for (std::int64_t k = 0; k < width; ++k) {
          all[i * width + k] = static_cast<T>(total != 0 ? weight_of(position, k) / total
                                                         : 1.0 / static_cast<double>(width));
        }
      }
    });
  }

  std::int64_t count;
  std::function<double(std::int64_t)> position_of;
  double last;
  InterpolationFilter filter;
};

NDArray sampled(const NDArray& x, std::int64_t along, std::int64_t count,
                std::function<double(std::int64_t)> position_of,
                const InterpolationFilter& filter) {
  const auto last = static_cast<double>(x.shape(along) - 1);
  if (!(filter.width >= 1 && filter.width <= std::max(last + 1, 1.0) * 4))
    fail("the filter's width must be from 1 to four times the axis, not ", filter.width);
  const Neighbours neighbours{count, std::move(position_of), last, filter};
  if (filter.method == Interpolation::Nearest)
    return take(x, neighbours.nearest(x.device()), along);

  const DType wide = ir::widen_half(float_type(x.dtype()));
  const Shape shape = ir::joined({{count, neighbours.taps()}, Shape(x.ndim() - 1 - along, 1)});
  const NDArray taken = take(x, neighbours.indices(x.device()), along).astype(wide);
  const NDArray factors = wide == DType::Float64 ? neighbours.weights<double>(shape, x.device())
                                                 : neighbours.weights<float>(shape, x.device());
  return sum(taken * factors, along + 1).astype(float_type(x.dtype()));
}

}  // namespace

NDArray interpolate(const NDArray& x, const std::vector<double>& positions, Axis axis,
                    const InterpolationFilter& filter, SourceLocation where) {
  const Operation operation("interpolate", where);
  const std::int64_t along = normalize_axis(axis, x);
  if (!std::ranges::all_of(positions, [](double position) { return std::isfinite(position); }))
    fail("every position must be finite");
  return sampled(
      x, along, std::ssize(positions), [&](std::int64_t i) { return positions[i]; }, filter);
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
    const auto position_of = [&](std::int64_t number) {
      const auto place = static_cast<double>(number);
      // Dividing last keeps a whole position whole, so that the corners are met exactly.
      return options.align_corners ? place * (from - 1) / std::max(to - 1, 1.0)
                                   : (place + 0.5) * from / to - 0.5;
    };
    const InterpolationFilter smooth{options.method, std::max(step, 1.0), -0.5, false};
    result = sampled(result, static_cast<std::int64_t>(first + i), sizes[i], position_of,
                     options.antialias ? smooth : InterpolationFilter{options.method});
  }
  return result.astype(dtype);
}

}  // namespace lazuli
