// Finds oneDNN's kernel for a convolution. Its input and result have their channels last, so layers
// follow each other with no reorder. Its weights are always packed: on plain ones oneDNN has only
// its reference kernel.
#include <algorithm>
#include <limits>

#include "backends/onednn/primitive.hpp"

namespace lazuli::onednn {
namespace {

using Memory = dnnl::memory;

// oneDNN names the channels before the axes of space, wherever they lie.
ir::Layout channels_at(std::int64_t place, const ir::Layout& layout) {
  const std::int64_t last = std::ssize(layout.shape) - 1;
  const ir::Dims order = ir::joined({ir::counting(0, place), {last}, ir::counting(place, last)});
  return {layout.offset, ir::permuted(layout.shape, order), ir::permuted(layout.strides, order)};
}

ir::Layout dense_channels_last(const ir::Layout& layout) {
  return channels_at(1, {layout.offset, layout.shape, ir::row_major_strides(layout.shape)});
}

// Some kernels leave an output unwritten if its window lies wholly in the padding.
bool has_usual_padding(const ir::Contraction& problem) {
  const ir::Convolution& geometry = *problem.convolution;
  for (std::size_t i = 0; i < geometry.rank(); ++i) {
    const auto span = ir::window_span(problem.b.shape[i + 2], geometry.dilation[i]);
    if (std::max(geometry.before[i], geometry.after[i]) >= span ||
        std::min(geometry.before[i], geometry.after[i] + geometry.step[i] - 1) < 0)
      return false;
  }
  return true;
}

// Its bfloat16 kernels read channels in pairs. With an odd number they multiply a neighbour by
// zero, which gives NaN if that is not finite.
bool splits_pairs(const ir::Contraction& problem) {
  return problem.dtype == DType::BFloat16 && problem.b.shape.back() % 2 != 0;
}

// Its kernels hold byte offsets in 32 bits: across one image, and of one step, which may be longer.
bool is_within_limits(const ir::Convolution& geometry, const Shape& input, const Shape& result) {
  constexpr std::int64_t kMostElements = std::numeric_limits<std::int32_t>::max() / 4;
  const std::int64_t image =
      std::max(ir::element_count(input), ir::element_count(result)) / input[0];
  for (std::size_t i = 0; i < geometry.rank(); ++i) {
    const std::int64_t pitch = ir::element_count(ir::part(input, i + 2, input.size()));
    if (geometry.step[i] > input[i + 1] && geometry.step[i] > kMostElements / 16 / pitch)
      return false;
  }
  return geometry.rank() <= 3 && image <= kMostElements;
}

// For a strided window of one element, oneDNN copies the input by whole blocks of channels, and
// books room only for the channels that there are.
bool overruns_scratchpad(const ir::Contraction& gradient) {
  const Shape window = ir::part(gradient.shape, 2, gradient.shape.size() - 1);
  return ir::element_count(window) == 1 && ir::element_count(gradient.convolution->step) > 1 &&
         gradient.shape.back() % 16 != 0;
}

Memory::dims list(const ir::Dims& values) { return {values.begin(), values.end()}; }

// oneDNN counts the elements that a dilation skips.
Memory::dims gaps(const ir::Convolution& geometry) {
  Memory::dims skipped = list(geometry.dilation);
  for (std::int64_t& gap : skipped) --gap;
  return skipped;
}

std::optional<dnnl::primitive_attr> attributes_after_bias(const ir::Contraction& form,
                                                          bool has_bias) {
  return attributes_for(form.dtype, std::span(form.post_ops).subspan(has_bias),
                        std::span(form.operands).subspan(has_bias));
}

// These two take the problem of a `Setup`.
template <class Primitive>
dnnl::primitive_desc_base describe_forward(const ir::Contraction& form, bool has_bias,
                                           dnnl::algorithm algorithm) {
  const ir::Convolution& geometry = *form.convolution;
  const Memory::desc input = describe(form.a, form.dtype);
  return typename Primitive::primitive_desc(
      engine(), dnnl::prop_kind::forward_inference, algorithm, input,
      Memory::desc(list(form.b.shape), input.get_data_type(), Memory::format_tag::any),
      has_bias ? describe(form.operands[0], form.dtype) : Memory::desc(),
      describe(dense_channels_last({0, form.shape, {}}), form.dtype), list(geometry.step),
      gaps(geometry), list(geometry.before), list(geometry.after),
      *attributes_after_bias(form, has_bias), /*allow_empty=*/true);
}

dnnl::primitive_desc_base describe_weight_gradient(const ir::Contraction& form) {
  const ir::Convolution& geometry = *form.convolution;
  const dnnl::primitive_attr attributes = *attributes_for(form.dtype, {}, {});
  const Memory::desc input = describe(form.a, form.dtype);
  const Memory::desc cotangent = describe(form.b, form.dtype);
  const Memory::desc weights(list(in_weight_order(ir::Layout::row_major(form.shape))->shape),
                             input.get_data_type(), Memory::format_tag::any);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::convolution_forward::primitive_desc forward(
      engine(), dnnl::prop_kind::forward_training, kDirect, input, weights, cotangent,
      list(geometry.step), gaps(geometry), list(geometry.before), list(geometry.after), attributes,
      /*allow_empty=*/true);
  if (!forward) return {};
  return dnnl::convolution_backward_weights::primitive_desc(
      engine(), kDirect, input, weights, cotangent, list(geometry.step), gaps(geometry),
      list(geometry.before), list(geometry.after), forward, attributes, /*allow_empty=*/true);
}

}  // namespace

std::optional<ir::Layout> in_weight_order(const ir::Layout& given) {
  ir::Layout weights = channels_at(2, given);
  if (weights.shape[0] == 1) {
    weights.shape.erase(weights.shape.begin());
    weights.strides.erase(weights.strides.begin());
  }
  ir::Dims order = ir::counting(0, std::ssize(weights.shape));
  std::ranges::sort(order, {}, [&](std::int64_t i) {
    return weights.shape[i] == 1 ? INT64_MAX : std::int64_t{weights.strides[i]};
  });
  std::int64_t span = 1;
  for (const std::int64_t i : order) {
    if (weights.shape[i] == 1) weights.strides[i] = span;
    if (weights.strides[i] < span) return std::nullopt;
    span = weights.strides[i] * weights.shape[i];
  }
  return weights;
}

std::optional<Setup> choose_convolution(const ir::Contraction& problem) {
  const ir::Convolution& geometry = *problem.convolution;
  const std::optional<ir::Layout> weights = in_weight_order(problem.b);
  if (!weights || !has_usual_padding(problem) || splits_pairs(problem) ||
      !is_within_limits(geometry, problem.a.shape, problem.shape))
    return std::nullopt;

  Setup setup{problem};
  ir::Contraction& form = setup.problem;
  form.a = dense_channels_last(problem.a);
  form.b = *weights;
  for (ir::Layout& operand : form.operands) operand = dense_channels_last(operand);
  const Shape channels{problem.shape.back()};
  setup.has_bias = !form.post_ops.empty() && form.post_ops[0] == ir::PostOp{ir::Op::Add} &&
                   problem.operands[0].shape == ir::with_rank(channels, problem.shape.size());
  if (setup.has_bias) form.operands[0] = {form.operands[0].offset, channels, {1}};
  if (!attributes_after_bias(form, setup.has_bias)) return std::nullopt;
  setup.packed = CachedPrimitive::find([form, has_bias = setup.has_bias] {
    return form.convolution->is_transposed
               ? describe_forward<dnnl::deconvolution_forward>(
                     form, has_bias, dnnl::algorithm::deconvolution_direct)
               : describe_forward<dnnl::convolution_forward>(form, has_bias,
                                                             dnnl::algorithm::convolution_direct);
  });
  setup.packing = Packing::OnEachCall;
  return setup.packed ? std::optional(std::move(setup)) : std::nullopt;
}

std::optional<Setup> choose_weight_gradient(const ir::Contraction& problem) {
  const ir::Convolution& geometry = *problem.convolution;
  if (!attributes_for(problem.dtype, {}, {}) || !problem.post_ops.empty() ||
      overruns_scratchpad(problem) || !is_within_limits(geometry, problem.a.shape, problem.b.shape))
    return std::nullopt;
  Setup setup{problem};
  setup.problem.a = dense_channels_last(problem.a);
  setup.problem.b = dense_channels_last(problem.b);
  setup.packed =
      CachedPrimitive::find([form = setup.problem] { return describe_weight_gradient(form); });
  if (!setup.packed) return std::nullopt;
  setup.reorder = CachedPrimitive::reorder(
      setup.packed->weights,
      describe(*in_weight_order(ir::Layout::row_major(problem.shape)), problem.dtype));
  return setup;
}

}  // namespace lazuli::onednn
