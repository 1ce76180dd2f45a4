// The convolution of the IR has its channels last, so these ops record transposes around it, which
// the layout pass then removes between layers. Pooling is a reduction over sliding windows.
#include "lazuli/convolution.hpp"

#include <algorithm>
#include <cmath>

#include "frontend/lazy/record.hpp"
#include "frontend/ops/compose.hpp"
#include "ir/convolution.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"

namespace lazuli {

using namespace frontend;
using ir::counting;
using ir::Dims;
using ir::joined;

namespace {

std::int64_t space_rank(const NDArray& x) {
  if (x.ndim() < 3 || x.ndim() > 5)
    fail("the input ", x.shape(),
         " must be (batch, channels, space...), with 1 to 3 axes of space");
  return x.ndim() - 2;
}

Dims for_each_axis(std::string_view name, const Shape& given, std::int64_t rank,
                   std::int64_t lowest) {
  if (given.size() != 1 && std::ssize(given) != rank)
    fail("the ", name, ' ', given, " must have one number, or one for each of the ", rank,
         " axes of space");
  if (std::ranges::min(given) < lowest || std::ranges::max(given) > ir::kMaxStep)
    fail("the ", name, ' ', given, " must be from ", lowest, " to 2^30");
  return given.size() == 1 ? Dims(rank, given[0]) : given;
}

template <class Options>
ir::Convolution geometry_of(const Options& options, const Shape& stride, std::int64_t rank) {
  return {false, for_each_axis("stride", stride, rank, 1),
          for_each_axis("dilation", options.dilation, rank, 1),
          for_each_axis("padding", options.padding, rank, 0),
          for_each_axis("padding",
                        options.padding_after.empty() ? options.padding : options.padding_after,
                        rank, 0)};
}

NDArray convolve(const NDArray& x, const NDArray& weights, const ConvOptions& options,
                 bool is_transposed) {
  const std::int64_t rank = space_rank(x);
  const Shape given = weights.shape();
  const std::int64_t groups = options.groups;
  const auto refuse = [&](const auto&... cause) {
    fail("the input ", x.shape(), " and the weights ", given, ": ", cause...);
  };
  if (weights.ndim() != x.ndim()) refuse("they must have as many axes");
  if (groups < 1 || given[0] % groups != 0 || x.shape(1) % groups != 0)
    refuse("the channels do not fall into ", groups, " groups");
  if (const std::int64_t inputs = is_transposed ? given[0] : given[1] * groups;
      inputs != x.shape(1)) {
    refuse("the weights are for ", inputs, " channels, and the input has ", x.shape(1));
  }
  ir::Convolution geometry = geometry_of(options, options.stride, rank);
  geometry.is_transposed = is_transposed;
  const Dims extra = for_each_axis("output padding", options.output_padding, rank, 0);
  if (!is_transposed && extra != Dims(rank, 0)) fail("only conv_transpose takes an output padding");
  for (std::int64_t i = 0; i < rank; ++i) geometry.after[i] -= extra[i];

  const DType dtype = ir::promote(Operation::site(), x.dtype(), weights.dtype());
  if (dtype == DType::Bool) fail(Fault::Type, "it cannot take bool; convert with astype");
  const NDArray grouped =
      reshape(weights.astype(dtype),
              joined({{groups, given[0] / groups}, ir::part(given, 1, given.size())}));
  const NodeList inputs{
      Internals::node(transpose(x.astype(dtype), joined({{0}, counting(2, rank + 2), {1}}))),
      Internals::node(transpose(
          grouped,
          joined({{0, is_transposed ? 2 : 1}, counting(3, rank + 3), {is_transposed ? 1 : 2}})))};
  const std::optional<Shape> shape = geometry.result_shape(inputs[0]->shape, inputs[1]->shape);
  if (!shape) refuse("with this padding and dilation no window fits, so the result would be empty");
  const NodePtr product = record(is_transposed ? ir::Op::ConvTranspose : ir::Op::Conv, dtype,
                                 *shape, inputs, geometry.attributes());
  return transpose(Internals::wrap(product), joined({{0, rank + 1}, counting(1, rank + 1)}));
}

NDArray with_bias(const NDArray& y, const NDArray& bias) {
  if (bias.shape() != Shape{y.shape(1)})
    fail("the bias ", bias.shape(), " must have one number for each of the ", y.shape(1),
         " outputs");
  return y + reshape(bias, joined({bias.shape(), Dims(y.ndim() - 2, 1)}));
}

class Pool {
 public:
  Pool(const NDArray& x, const Shape& window, const PoolOptions& options)
      : rank_(space_rank(x)),
        sizes_(ir::part(x.shape(), 2, rank_ + 2)),
        window_(for_each_axis("window", window, rank_, 1)),
        geometry_(geometry_of(options, options.stride.empty() ? window : options.stride, rank_)) {
    for (std::int64_t i = 0; i < rank_; ++i) {
      const std::int64_t before = geometry_.before[i], step = geometry_.step[i];
      const auto span =
          static_cast<std::int64_t>(ir::window_span(window_[i], geometry_.dilation[i]));
      const std::int64_t room =
          before + sizes_[i] + geometry_.after[i] - span + (options.ceil_mode ? step - 1 : 0);
      if (room < 0 || sizes_[i] == 0)
        fail("the window ", window_, " does not fit the input ", x.shape(), " with its padding");
      std::int64_t last = room / step;
      if (options.ceil_mode && last * step >= before + sizes_[i]) --last;
      counts_.push_back(last + 1);
      widths_.emplace_back(before,
                           std::max<std::int64_t>(last * step + span - before - sizes_[i], 0));
    }
  }

  [[nodiscard]] NDArray windows(const NDArray& x, double fill) const {
    NDArray result = pad(x, widths_, literal(fill, x));
    for (std::int64_t i = 0; i < rank_; ++i)
      result = sliding_windows(result, window_[i], i + 2, geometry_.step[i], geometry_.dilation[i]);
    return result;
  }
  [[nodiscard]] Dims window_axes() const { return counting(rank_ + 2, 2 * rank_ + 2); }

  // How many elements count in each window.
  [[nodiscard]] NDArray divisors(bool with_padding, const NDArray& like) const {
    NDArray product = literal(1, like);
    double uniform = 1;
    for (std::int64_t i = 0; i < rank_; ++i) {
      const std::int64_t first = with_padding ? -geometry_.before[i] : 0,
                         end = sizes_[i] + (with_padding ? geometry_.after[i] : 0);
      std::vector<std::int32_t> taps(counts_[i]);
      for (std::int64_t place = 0; place < counts_[i]; ++place) {
        for (std::int64_t k = 0; k < window_[i]; ++k) {
          const std::int64_t at =
              place * geometry_.step[i] + k * geometry_.dilation[i] - geometry_.before[i];
          taps[place] += at >= first && at < end ? 1 : 0;
        }
      }
      if (std::ranges::count(taps, taps[0]) == counts_[i]) {
        uniform *= taps[0];
      } else {
        product = product *
                  host_array(taps, joined({{counts_[i]}, Dims(rank_ - 1 - i, 1)}), like.device());
      }
    }
    return product * uniform;
  }

 private:
  std::int64_t rank_;
  Shape sizes_;
  Dims window_;
  ir::Convolution geometry_;
  Shape counts_;   // Of the windows.
  Widths widths_;  // The padding that those reach.
};

}  // namespace

NDArray conv(const NDArray& x, const NDArray& weights, const ConvOptions& options,
             SourceLocation where) {
  const Operation operation("conv", where);
  return convolve(x, weights, options, false);
}

NDArray conv(const NDArray& x, const NDArray& weights, const NDArray& bias,
             const ConvOptions& options, SourceLocation where) {
  const Operation operation("conv", where);
  return with_bias(conv(x, weights, options), bias);
}

NDArray conv_transpose(const NDArray& x, const NDArray& weights, const ConvOptions& options,
                       SourceLocation where) {
  const Operation operation("conv_transpose", where);
  return convolve(x, weights, options, true);
}

NDArray conv_transpose(const NDArray& x, const NDArray& weights, const NDArray& bias,
                       const ConvOptions& options, SourceLocation where) {
  const Operation operation("conv_transpose", where);
  return with_bias(conv_transpose(x, weights, options), bias);
}

NDArray max_pool(const NDArray& x, const Shape& window, const PoolOptions& options,
                 SourceLocation where) {
  const Operation operation("max_pool", where);
  const Pool pool(x, window, options);
  return max(pool.windows(x, x.dtype() == DType::Bool ? 0 : -HUGE_VAL), pool.window_axes());
}

NDArray avg_pool(const NDArray& x, const Shape& window, const PoolOptions& options,
                 SourceLocation where) {
  const Operation operation("avg_pool", where);
  const Pool pool(x, window, options);
  const NDArray wide = as_wide_float(x);
  return (sum(pool.windows(wide, 0), pool.window_axes()) /
          pool.divisors(options.count_include_pad, wide))
      .astype(float_type(x.dtype()));
}

}  // namespace lazuli
