// Operators that read an image between its pixels, at places that another input gives.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

constexpr std::int64_t kMaxSamples = 1024;  // Of a bin, along one axis.

// Along one axis: where the first bin of each region starts, and how long each bin is.
struct Bins {
  NDArray start, length;
  std::int64_t count = 0;
};

// Axis 0 is the height. A region is (left, top, right, bottom).
Bins bins_of(const Call& call, const NDArray& regions, int axis) {
  const bool is_shifted = call.choice<bool>("coordinate_transformation_mode",
                                            {{"output_half_pixel", false}, {"half_pixel", true}});
  const std::int64_t count = call.integer(axis == 0 ? "output_height" : "output_width");
  if (count < 1) fail("the output's height and width must be at least 1, not ", count);
  const NDArray corners = widened(regions) * call.real("spatial_scale") - (is_shifted ? 0.5 : 0);
  const NDArray start = corners(Slice{}, 1 - axis), length = corners(Slice{}, 3 - axis) - start;
  return {start, (is_shifted ? length : maximum(length, 1)) / count, count};
}

// Along one axis, as (regions, bins, samples, 2): the two pixels around each sample.
struct Taps {
  NDArray pixels, weights;
  NDArray is_used;  // A region may have fewer samples than the largest.
  NDArray samples;  // How many each has.
};

// Without a `sampling_ratio` there is a sample for about each pixel, so the regions decide a shape.
Taps taps_of(const Call& call, const NDArray& regions, int axis) {
  const Bins bins = bins_of(call, regions, axis);
  const std::int64_t size = call.shape(0)[axis + 2], ratio = call.integer("sampling_ratio");
  const NDArray samples = ratio > 0 ? full_like(bins.length, ratio) : maximum(ceil(bins.length), 0);
  const double most = ratio > 0 ? static_cast<double>(ratio) : max(samples).item<double>();
  if (!(most <= kMaxSamples))
    fail("a bin may have at most ", kMaxSamples, " samples a side, not ", most);

  const DType dtype = bins.start.dtype();
  const NDArray sample = on_axis(arange(std::max(most, 1.0), dtype), 2, 4);
  const NDArray length = on_axis(bins.length, 0, 4), count = on_axis(samples, 0, 4);
  const NDArray given = on_axis(bins.start, 0, 4) +
                        on_axis(arange(bins.count, dtype), 1, 4) * length +
                        (sample + 0.5) * length / maximum(count, 1);
  const NDArray position = clip(given, 0, size - 1), below = floor(position);
  const NDArray side = arange(2), is_used = sample < count;
  const NDArray weights = where(side == 0, 1 - (position - below), position - below);
  return {clip(below.astype(DType::Int64) + side, 0, size - 1),
          where(is_used && given >= -1 && given <= size, weights, 0), is_used, count};
}

// As the standard has it, the mode "max" takes the largest of the weighted pixels.
NDArray align_regions(Call& call) {
  const NDArray x = widened(call[0]);
  const std::int64_t count = call[2].size();
  if (x.ndim() != 4 || x.shape(2) == 0 || x.shape(3) == 0)
    fail("the input ", x.shape(), " must have four axes, and some pixels");
  if (call.shape(1) != Shape{count, 4} || call.shape(2) != Shape{count})
    fail("the regions ", call.shape(1), " do not fit the batch indices ", call.shape(2));
  const bool is_mean = call.choice<bool>("mode", {{"avg", true}, {"max", false}});
  const NDArray regions = call.integer("sampling_ratio") > 0 ? call[1] : call.evaluated(1);
  if (count == 0) {
    return zeros({0, x.shape(1), bins_of(call, regions, 0).count, bins_of(call, regions, 1).count},
                 call.dtype(0));
  }
  const Taps rows = taps_of(call, regions, 0), columns = taps_of(call, regions, 1);

  // The axes are the region, a row and a column of bins, the taps of each, and the channel.
  const auto down = [](const NDArray& taps) { return expand_dims(taps, {2, 5, 6}); };
  const auto across = [](const NDArray& taps) { return expand_dims(taps, {1, 3, 4}); };
  const NDArray image = on_axis(take(arange(x.shape(0)), call[2]), 0, 7);
  const NDArray pixels =
      (image * x.shape(2) + down(rows.pixels)) * x.shape(3) + across(columns.pixels);
  const Shape bins = ir::part(pixels.shape(), 0, 3);
  const auto flat = [&](const NDArray& taps) {
    return reshape(broadcast_to(taps, pixels.shape()), ir::joined({bins, {-1}}));
  };
  const NDArray table =
      reshape(transpose(x, {0, 2, 3, 1}), {x.shape(0) * x.shape(2) * x.shape(3), x.shape(1)});
  const NDArray values = take(table, flat(pixels), 0) *
                         expand_dims(flat(down(rows.weights) * across(columns.weights)), -1);
  const NDArray samples = rows.samples * columns.samples;
  const NDArray is_used = expand_dims(flat(down(rows.is_used) && across(columns.is_used)), -1);
  const NDArray y = is_mean ? sum(values, 3) / maximum(samples, 1)
                            : where(samples > 0, max(where(is_used, values, -HUGE_VAL), 3), 0);
  return transpose(y, {0, 3, 1, 2}).astype(call.dtype(0));
}

// Reads (batch, groups, channels, pixels) at points whose coordinates are (batch, groups, 1,
// points). Around the image there are zeros.
NDArray interpolated(const NDArray& image, const Shape& space, const Arrays& coordinates) {
  NDArray total;
  for (unsigned corner = 0; corner < 1U << space.size(); ++corner) {
    NDArray pixel = zeros({}, DType::Int64), weight = ones({}, image.dtype()),
            is_inside = ones({}, DType::Bool);
    for (std::size_t axis = 0; axis < space.size(); ++axis) {
      const NDArray place = floor(coordinates[axis]) + (corner >> axis & 1);
      weight = weight * (1 - abs(coordinates[axis] - place));
      is_inside = is_inside && place >= 0 && place < space[axis];
      pixel = pixel * space[axis] + clip(place.astype(DType::Int64), 0, space[axis] - 1);
    }
    const NDArray part = where(is_inside, take_along_axis(image, pixel, 3) * weight, 0);
    total = corner == 0 ? part : total + part;
  }
  return total;
}

// A convolution whose taps are each moved by an offset, as a product with the columns that they
// read.
NDArray deformed_convolution(Call& call) {
  const NDArray x = widened(call[0]), weights = widened(call[1]);
  // The plain convolution is never run. It checks the attributes, and gives the result's shape.
  const Shape result = convolved(call, x, weights).shape();
  const Shape space = ir::part(x.shape(), 2, x.ndim()), places = ir::part(result, 2, x.ndim()),
              window = ir::part(weights.shape(), 2, x.ndim());
  const int rank = x.ndim() - 2;
  const std::int64_t batch = x.shape(0), taps = ir::element_count(window),
                     points = taps * ir::element_count(places), sets = call.integer("offset_group");
  if (sets < 1 || x.shape(1) % sets != 0)
    fail("the offset_group ", sets, " does not divide the channels of ", x.shape());
  const auto checked = [&](int input, std::int64_t each) {
    const Shape shape = ir::joined({{batch, sets * taps * each}, places});
    if (call.shape(input) != shape)
      fail("input ", input, " must have the shape ", shape, ", not ", call.shape(input));
    return reshape(widened(call[input]), ir::joined({{batch, sets}, {taps, each, points / taps}}));
  };
  const NDArray offsets = checked(2, rank);
  const Shape pads = call.integers("pads", 2 * space.size(), 0),
              strides = call.integers("strides", rank, 1),
              dilations = call.integers("dilations", rank, 1);
  Arrays coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const auto positions = [&](const Shape& shape, std::int64_t step) {
      return reshape(broadcast_to(on_axis(arange(shape[axis]) * step, axis, rank), shape), {-1});
    };
    const NDArray plain = expand_dims(positions(window, dilations[axis]), 1) +
                          positions(places, strides[axis]) - pads[axis];
    coordinates.push_back(
        reshape(plain.astype(x.dtype()) + offsets(along(3, axis)), {batch, sets, 1, points}));
  }
  NDArray columns = interpolated(
      reshape(x, {batch, sets, x.shape(1) / sets, ir::element_count(space)}), space, coordinates);
  if (call.has(4)) columns = columns * reshape(checked(4, 1), {batch, sets, 1, points});

  const std::int64_t groups = call.integer("group"), depth = weights.shape(1) * taps;
  NDArray y = reshape(matmul(reshape(weights, {groups, result[1] / groups, depth}),
                             reshape(columns, {batch, groups, depth, points / taps})),
                      result);
  if (call.has(3)) y = y + on_axis(reshape(call[3], {result[1]}), 1, y.ndim());
  return y.astype(call.dtype(0));
}

}  // namespace

Family region_operators() {
  return {
      {"DeformConv", deformed_convolution,
       "dilations group kernel_shape offset_group pads strides"},
      {"RoiAlign", align_regions,
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale"},
  };
}

}  // namespace lazuli::onnx
