// Values between the pixels of an image.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

// The positions are worked out on the host, so an axis cannot have any length.
constexpr double kMaxLength = 1 << 24;

// One axis of a resize. The scale is `to / from`, kept apart so that exact positions stay exact.
struct Stretch {
  std::int64_t axis = 0;
  double size = 0;
  double count = 0;
  double from = 1, to = 1;
  double first = 0, last = 1;  // The region of interest.

  [[nodiscard]] double back(double x) const { return x * from / to; }
};

using Mapping = double (*)(const Stretch&, double);

double half_pixel(const Stretch& s, double x) { return s.back(x + 0.5) - 0.5; }
double asymmetric(const Stretch& s, double x) { return s.back(x); }
double centred(const Stretch& s, double x) {
  return (s.size - s.back(s.count)) / 2 + half_pixel(s, x);
}
double as_pytorch(const Stretch& s, double x) { return s.count > 1 ? half_pixel(s, x) : 0; }
double as_tensorflow(const Stretch& s, double x) { return s.back(x + 0.5); }

// The standard's reference divides by the unrounded new size, and so misses the last corner.
double align_corners(const Stretch& s, double x) {
  return s.count > 1 ? x * (s.size - 1) / (s.count - 1) : 0;
}

double cropped(const Stretch& s, double x) {
  const double share = s.count > 1 ? x / (s.count - 1) : 0.5;
  return (s.first + share * (s.last - s.first)) * (s.size - 1);
}

// Before opset 11 there is no choice.
Mapping mapping_of(const Call& call) {
  return call.choice<Mapping>("coordinate_transformation_mode",
                              {{"asymmetric", asymmetric},
                               {"half_pixel", half_pixel},
                               {"half_pixel_symmetric", centred},
                               {"pytorch_half_pixel", as_pytorch},
                               {"align_corners", align_corners},
                               {"tf_half_pixel_for_nn", as_tensorflow},
                               {"tf_crop_and_resize", cropped}});
}

// In float32, as the scales are, so that one which is nearly 0.6 acts as 0.6.
double nearest(const Call& call, const Stretch& stretch, double position) {
  const double x = static_cast<float>(position);
  if (!call.has("nearest_mode")) return stretch.to < stretch.from ? std::ceil(x) : std::floor(x);
  return call.choice<double>("nearest_mode", {{"round_prefer_floor", std::ceil(x - 0.5)},
                                              {"round_prefer_ceil", std::floor(x + 0.5)},
                                              {"floor", std::floor(x)},
                                              {"ceil", std::ceil(x)}});
}

void keep_aspect_ratio(const Call& call, std::vector<Stretch>& stretches) {
  const int direction = call.choice<int>("keep_aspect_ratio_policy",
                                         {{"stretch", 0}, {"not_larger", 1}, {"not_smaller", -1}});
  if (direction == 0 || stretches.empty()) return;
  const Stretch tightest =
      std::ranges::min(stretches, {}, [&](const Stretch& s) { return direction * s.to / s.from; });
  for (Stretch& s : stretches) {
    s.from = tightest.from;
    s.to = tightest.to;
    s.count = std::round(s.size * s.to / s.from);
  }
}

std::vector<Stretch> stretches_of(const Call& call) {
  const Shape shape = call.shape(0);
  const Shape axes = frontend::normalize_axes(
      call.has("axes") ? Axes(call.attribute<Shape>("axes")) : all_axes, shape.size(), shape);
  const auto list = [&](int input) { return call.has(input) ? call.reals(input) : Reals(); };
  const Reals scales =
      call.has("scales") ? call.attribute<Reals>("scales") : list(call.opset() < 11 ? 1 : 2);
  const Reals sizes = list(3);
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size())
    fail("it needs either a scale or a size for each of ", axes.size(), " axes");
  const Reals region = mapping_of(call) == cropped ? list(1) : Reals();
  if (!region.empty() && region.size() != 2 * axes.size())
    fail("the roi must have two numbers for each axis");

  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto size = static_cast<double>(shape[axes[i]]);
    Stretch& s = stretches.emplace_back(
        sizes.empty()
            ? Stretch{axes[i], size, std::floor(static_cast<float>(size * scales[i])), 1, scales[i]}
            : Stretch{axes[i], size, sizes[i], size, sizes[i]});
    if (region.empty()) continue;
    s.first = region[i];
    s.last = region[i + axes.size()];
  }
  if (scales.empty()) keep_aspect_ratio(call, stretches);
  return stretches;
}

Interpolation method_of(const Call& call) {
  return call.choice<Interpolation>("mode", {{"nearest", Interpolation::Nearest},
                                             {"linear", Interpolation::Linear},
                                             {"bilinear", Interpolation::Linear},
                                             {"cubic", Interpolation::Cubic},
                                             {"bicubic", Interpolation::Cubic}});
}

// A filtered value as the input's type.
NDArray narrowed(const NDArray& y, DType dtype) {
  return (is_floating(dtype) ? y : round(y)).astype(dtype);
}

// The axes that have to be resampled. A scale near 1 may keep a size and still move the positions,
// but in these cases PyTorch and ONNX Runtime both leave such an axis as it is.
std::vector<Stretch> changing_stretches(const Call& call) {
  std::vector<Stretch> stretches = stretches_of(call);
  if (mapping_of(call) == cropped) return stretches;
  const auto keeps_size = [](const Stretch& s) { return s.count == s.size; };
  const bool ignores_scale = call.flag("antialias") || (method_of(call) != Interpolation::Cubic &&
                                                        std::ranges::all_of(stretches, keeps_size));
  std::erase_if(stretches, [&](const Stretch& s) {
    return keeps_size(s) && (s.from == s.to || ignores_scale);
  });
  return stretches;
}

NDArray resized(Call& call) {
  const Mapping mapping = mapping_of(call);
  const Interpolation method = method_of(call);
  NDArray y = widened(call[0]);
  NDArray is_outside = zeros({}, DType::Bool);
  for (const Stretch& s : changing_stretches(call)) {
    if (!(s.count >= 0 && s.count <= kMaxLength))
      fail("a new size must be from 0 to 2^24, not ", s.count);
    Reals positions;
    std::vector<bool> outside;
    for (std::int64_t x = 0; x < static_cast<std::int64_t>(s.count); ++x) {
      const double position = mapping(s, static_cast<double>(x));
      outside.push_back(position < 0 || position > s.size - 1);
      positions.push_back(method == Interpolation::Nearest ? nearest(call, s, position) : position);
    }
    InterpolationFilter filter{.method = method, .repeats_edge = !call.flag("exclude_outside")};
    if (call.has("cubic_coeff_a")) filter.cubic_slope = call.real("cubic_coeff_a");
    if (call.flag("antialias") && s.count > 0) filter.width = std::max(s.from / s.to, 1.0);
    y = interpolate(y, positions, s.axis, filter);
    if (mapping == cropped) is_outside = is_outside || on_axis(array(outside), s.axis, y.ndim());
  }
  if (mapping == cropped)
    y = where(is_outside, full({}, call.real("extrapolation_value"), y.dtype()), y);
  return narrowed(y, call.dtype(0));
}

// Keys's cubic with the slope -0.75, or a triangle.
NDArray tap_weights(const NDArray& distance, Interpolation method) {
  const NDArray d = abs(distance);
  if (method == Interpolation::Linear) return 1 - d;
  return where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4));
}

std::int64_t mirror_period(std::int64_t size, bool about_centres) {
  return about_centres ? 2 * size - 2 : 2 * size;
}

NDArray reflected(const NDArray& places, std::int64_t size, bool about_centres) {
  const std::int64_t period = mirror_period(size, about_centres);
  const NDArray phase = places % period;
  return minimum(phase, (about_centres ? period : period - 1) - phase);
}

// Each axis of space gives the points an axis of taps: (batch, channels, points, taps...).
NDArray grid_sample(Call& call) {
  enum class Outside : std::uint8_t { Zeros, Border, Reflection };
  const NDArray x = call[0], grid = widened(call[1]);
  const int rank = x.ndim() - 2;
  if (rank < 1 || grid.ndim() != x.ndim() || grid.shape(0) != x.shape(0) || grid.shape(-1) != rank)
    fail("the grid ", grid.shape(), " does not fit the input ", x.shape());
  const auto outside = call.choice<Outside>("padding_mode", {{"zeros", Outside::Zeros},
                                                             {"border", Outside::Border},
                                                             {"reflection", Outside::Reflection}});
  const Interpolation method = method_of(call);
  const bool aligns = call.flag("align_corners");
  const Shape points = ir::part(grid.shape(), 1, rank + 1);
  const std::int64_t reach = method == Interpolation::Cubic ? 2 : 1;

  NDArray pixels = zeros({}, DType::Int64), weights = ones({}, grid.dtype()),
          is_inside = ones({}, DType::Bool);
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size = x.shape(axis + 2);
    const NDArray given =
        reshape(grid(ellipsis, rank - 1 - axis),
                ir::joined({{x.shape(0), 1, ir::element_count(points)}, Shape(rank, 1)}));
    NDArray position = aligns ? (given + 1) / 2 * (size - 1) : ((given + 1) * size - 1) / 2;
    // Far away, a float could not tell one tap from the next.
    position = outside == Outside::Reflection
                   ? fmod(position, std::max<std::int64_t>(mirror_period(size, aligns), 1))
                   : clip(position, -reach - 1, size + reach);
    NDArray taps = round(position);
    if (method != Interpolation::Nearest) {
      taps = floor(position) + on_axis(arange(1 - reach, reach + 1), axis, rank);
      weights = weights * tap_weights(position - taps, method);
    }
    NDArray places = taps.astype(DType::Int64);
    if (outside == Outside::Reflection) places = reflected(places, size, aligns);
    if (outside == Outside::Zeros) is_inside = is_inside && places >= 0 && places < size;
    pixels = pixels * size + clip(places, 0, size - 1);
  }
  const Shape leading = ir::part(x.shape(), 0, 2);
  const NDArray image =
      reshape(x, ir::joined({leading, {ir::element_count(ir::part(x.shape(), 2, rank + 2))}}));
  const NDArray read = take_along_axis(
      image,
      reshape(pixels, {x.shape(0), 1, ir::element_count(ir::part(pixels.shape(), 1, rank + 3))}),
      2);
  NDArray values = reshape(read, ir::joined({leading, ir::part(pixels.shape(), 2, rank + 3)}));
  values = where(is_inside, values, zeros({}, x.dtype()));
  if (method != Interpolation::Nearest) values = sum(values * weights, ir::counting(3, rank + 3));
  return reshape(values, ir::joined({leading, points})).astype(x.dtype());
}

// Its function body squeezes away a batch of one.
NDArray affine_grid(Call& call) {
  const Shape size = call.integers(1);
  const int rank = static_cast<int>(size.size()) - 2;
  if ((rank != 2 && rank != 3) || call.shape(0) != Shape{size[0], rank, rank + 1})
    fail("theta ", call.shape(0), " does not fit the size ", size);
  const NDArray theta =
      reshape(widened(call[0]), ir::joined({{size[0]}, Shape(rank, 1), {rank, rank + 1}}));
  const bool aligns = call.flag("align_corners");
  NDArray grid = theta(ellipsis, rank);
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t count = size[axis + 2];
    if (count < 0 || count > kMaxLength) fail("a size must be from 0 to 2^24, not ", count);
    const std::int64_t span = aligns ? std::max<std::int64_t>(count - 1, 1) : count;
    const std::int64_t first = aligns ? -span : 1 - span;
    const NDArray centres = arange(first, first + 2 * count, 2, theta.dtype()) / span;
    grid = grid + on_axis(centres, axis + 1, rank + 2) * theta(ellipsis, rank - 1 - axis);
  }
  return grid.astype(call.dtype(0));
}

}  // namespace

Family sampling_operators() {
  return {
      {"AffineGrid", affine_grid, "align_corners"},
      {"GridSample", grid_sample, "align_corners mode padding_mode"},
      {"Resize", resized,
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
      {"Upsample", resized, "mode scales"},
  };
}

}  // namespace lazuli::onnx
