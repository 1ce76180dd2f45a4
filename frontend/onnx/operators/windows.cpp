// Convolution and pooling.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operator.hpp"
#include "ir/convolution.hpp"

namespace lazuli::onnx {
namespace {

using ir::kMaxStep;

enum class AutoPad : std::uint8_t { Explicit, Valid, MoreAfter, MoreBefore };

// How a window moves, from the attributes that all these operators share.
struct Window {
  Window(const Call& call, Shape taps)
      : size(std::move(taps)),
        stride(call.integers("strides", size.size(), 1)),
        dilation(call.integers("dilations", size.size(), 1)),
        mode(call.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::Explicit},
                                               {"", AutoPad::Explicit},
                                               {"VALID", AutoPad::Valid},
                                               {"SAME_UPPER", AutoPad::MoreAfter},
                                               {"SAME_LOWER", AutoPad::MoreBefore}})) {
    const Shape pads = call.integers("pads", 2 * size.size(), 0);
    if (size.empty()) fail("the window must have at least one axis");
    for (const Shape& list : {size, stride, dilation}) {
      if (std::ranges::min(list) < 1 || std::ranges::max(list) > kMaxStep)
        fail("the sizes, strides and dilations of a window must be from 1 to 2^30, not ", list);
    }
    if (std::ranges::min(pads) < 0 || std::ranges::max(pads) > kMaxStep)
      fail("the pads ", pads, " must be from 0 to 2^30");
    if (mode != AutoPad::Explicit && std::ranges::max(pads) > 0)
      fail("it may have pads or auto_pad, but not both");
    before = ir::part(pads, 0, size.size());
    after = ir::part(pads, size.size(), pads.size());
  }

  // The same, with the padding that `auto_pad` gives this input.
  static Window over(const Call& call, const Shape& input, Shape taps) {
    Window window(call, std::move(taps));
    window.check_rank(input);
    for (std::size_t i = 0; window.keeps_size() && i < window.size.size(); ++i) {
      const std::int64_t length = input[i + 2], step = window.stride[i];
      const std::int64_t reach = (ir::ceil_div(length, step) - 1) * step + window.span(i);
      window.share(i, std::max<std::int64_t>(reach - length, 0));
    }
    return window;
  }

  void check_rank(const Shape& input) const {
    if (input.size() != size.size() + 2)
      fail("the input ", input, " must have a batch, channels and the axes of the window ", size);
  }
  [[nodiscard]] bool keeps_size() const { return mode >= AutoPad::MoreAfter; }
  [[nodiscard]] std::int64_t span(std::size_t i) const { return (size[i] - 1) * dilation[i] + 1; }
  void share(std::size_t i, std::int64_t total) {
    before[i] = mode == AutoPad::MoreAfter ? total / 2 : total - total / 2;
    after[i] = total - before[i];
  }
  [[nodiscard]] PoolOptions pool(const Call& call) const {
    return {stride,
            before,
            after,
            dilation,
            call.flag("ceil_mode") && mode == AutoPad::Explicit,
            call.flag("count_include_pad")};
  }

  // (batch, channels, places..., taps...) for a result of this shape. What overhangs is `fill`.
  [[nodiscard]] NDArray taps(const NDArray& x, const Shape& result,
                             const NDArrayOrScalar& fill) const {
    Widths widths;
    for (std::size_t i = 0; i < size.size(); ++i) {
      const std::int64_t reach = (result[i + 2] - 1) * stride[i] + span(i);
      widths.emplace_back(before[i], std::max<std::int64_t>(reach - before[i] - x.shape(i + 2), 0));
    }
    NDArray view = pad(x, widths, fill);
    for (std::size_t i = 0; i < size.size(); ++i)
      view = sliding_windows(view, size[i], i + 2, stride[i], dilation[i]);
    return view;
  }
  [[nodiscard]] Shape tap_axes() const { return ir::counting(-std::ssize(size), 0); }

  Shape size, stride, dilation, before, after;
  AutoPad mode;
};

Shape space_of(const Shape& shape) {
  if (shape.size() < 3) fail("the shape ", shape, " must have a batch, channels and space");
  return ir::part(shape, 2, shape.size());
}

Shape taps_of(const Call& call, const NDArray& weights) {
  Shape taps = space_of(weights.shape());
  if (call.has("kernel_shape") && call.attribute<Shape>("kernel_shape") != taps)
    fail("kernel_shape does not match the weights ", weights.shape());
  return taps;
}

Window pool_window(const Call& call) {
  return Window::over(call, call.shape(0), call.attribute<Shape>("kernel_shape"));
}

NDArray with_bias(const Call& call, const NDArray& y) {
  return call.has(2) ? y + on_axis(reshape(call[2], {y.shape(1)}), 1, y.ndim()) : y;
}

NDArray transposed_convolution(Call& call) {
  Window window(call, taps_of(call, call[1]));
  const Shape input = call.shape(0);
  window.check_rank(input);
  const std::size_t rank = window.size.size();
  // Some exporters start it with the batch and the channels.
  const std::size_t skipped =
      call.has("output_shape") && call.attribute<Shape>("output_shape").size() > rank ? 2 : 0;
  Shape extra = call.integers("output_padding", rank, 0);
  for (std::size_t i = 0; i < rank && (call.has("output_shape") || window.keeps_size()); ++i) {
    const std::int64_t wanted =
        call.integers("output_shape", rank + skipped, input[i + 2] * window.stride[i])[i + skipped];
    const std::int64_t excess =
        (input[i + 2] - 1) * window.stride[i] + window.span(i) + extra[i] - wanted;
    window.share(i, std::max<std::int64_t>(excess, 0));
    extra[i] -= std::min<std::int64_t>(excess, 0);
  }
  return with_bias(call, conv_transpose(call[0], call[1],
                                        {window.stride, window.before, window.after,
                                         window.dilation, call.integer("group"), extra}));
}

NDArray numbered(const Shape& shape) { return reshape(arange(ir::element_count(shape)), shape); }

Arrays largest(Call& call) {
  const NDArray x = call[0];
  const Window window = pool_window(call);
  const NDArray y = max_pool(x, window.size, window.pool(call));
  if (!call.wants(1)) return {y};
  const NDArray taps = window.taps(x, y.shape(), 0);
  const NDArray is_it = taps == expand_dims(y, window.tap_axes()) || isnan(taps);
  const NDArray first =
      min(where(is_it, window.taps(numbered(x.shape()), y.shape(), x.size()), x.size()),
          window.tap_axes());
  if (!call.flag("storage_order")) return {y, first};
  Shape order = ir::counting(0, x.ndim());
  std::reverse(order.begin() + 2, order.end());
  return {y, take(transpose(numbered(ir::permuted(x.shape(), order)), order), first)};
}

NDArray averaged(Call& call) {
  const Window window = pool_window(call);
  return avg_pool(call[0], window.size, window.pool(call));
}

NDArray norm_over(const Call& call, const NDArray& x, const Axes& axes, KeepDims keep) {
  const auto p = static_cast<double>(call.integer("p"));
  const NDArray norm =
      p == 2 ? sqrt(sum(x * x, axes, keep)) : power(sum(power(abs(x), p), axes, keep), 1 / p);
  return norm.astype(call.dtype(0));
}

NDArray pooled_norm(Call& call) {
  const NDArray x = widened(call[0]);
  const Window window = pool_window(call);
  const Shape result = max_pool(x, window.size, window.pool(call)).shape();
  return norm_over(call, window.taps(x, result, 0), window.tap_axes(), KeepDims::No);
}

Shape space_axes(const Call& call) {
  return ir::counting(2, 2 + std::ssize(space_of(call.shape(0))));
}

NDArray unpooled(Call& call) {
  const Window window(call, call.attribute<Shape>("kernel_shape"));
  Shape shape = call.shape(0);
  window.check_rank(shape);
  for (std::size_t i = 0; i < window.size.size(); ++i)
    shape[i + 2] =
        (shape[i + 2] - 1) * window.stride[i] + window.size[i] - window.before[i] - window.after[i];
  // The indices count in the given shape, as those of the MaxPool that had it for an input do.
  if (call.has(2)) shape = call.integers(2);
  window.check_rank(shape);
  const NDArray flat = reshape(zeros(shape, call.dtype(0)), {-1});
  return reshape(scatter(flat, reshape(call[1], {-1}), reshape(call[0], {-1})), shape);
}

// Each column is added to the pixel that a window would read it from. Padding is one spare pixel.
NDArray columns_to_image(Call& call) {
  const Window window(call, call.integers(2));
  const Shape image = ir::joined({{1, 1}, call.integers(1)});
  window.check_rank(image);
  const NDArray pixels = reshape(arange(zeros(image).size()), image);
  const Shape places = max_pool(pixels, window.size, window.pool(call)).shape();
  const NDArray read =
      reshape(window.taps(pixels, places, pixels.size()), {ir::element_count(places), -1});
  const NDArray columns = reshape(call[0], {call[0].shape(0), -1, read.size()});
  const NDArray sums =
      scatter_add(zeros({columns.shape(0), columns.shape(1), pixels.size() + 1}, columns.dtype()),
                  reshape(transpose(read), {-1}), columns, 2);
  return reshape(sums(ellipsis, Slice{.stop = -1}),
                 ir::joined({ir::part(sums.shape(), 0, 2), space_of(image)}));
}

}  // namespace

NDArray convolved(const Call& call, const NDArray& x, const NDArray& weights) {
  const Window window = Window::over(call, x.shape(), taps_of(call, weights));
  return conv(
      x, weights,
      {window.stride, window.before, window.after, window.dilation, call.integer_or("group", 1)});
}

Family window_operators() {
  return {
      {"AveragePool", averaged,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
      {"Col2Im", columns_to_image, "dilations pads strides"},
      {"Conv", [](Call& call) { return with_bias(call, convolved(call, call[0], call[1])); },
       kConvAttributes},
      {"ConvTranspose", transposed_convolution,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"GlobalAveragePool", [](Call& call) { return mean(call[0], space_axes(call), keepdims); }},
      {"GlobalLpPool",
       [](Call& call) { return norm_over(call, widened(call[0]), space_axes(call), keepdims); },
       "p"},
      {"GlobalMaxPool", [](Call& call) { return max(call[0], space_axes(call), keepdims); }},
      {"LpPool", pooled_norm, "auto_pad ceil_mode dilations kernel_shape p pads strides"},
      {"MaxPool", largest, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
      {"MaxUnpool", unpooled, "kernel_shape pads strides"},
  };
}

}  // namespace lazuli::onnx
