#include "passes/expand_convolution.hpp"

#include <algorithm>

#include "passes/builder.hpp"

namespace lazuli::passes {
namespace {

using ir::Dims;
using ir::joined;
using ir::Op;
using ir::ValueId;

// Up to this many outputs in a group, a matmul would not repay the copy of the windows.
constexpr std::int64_t kFewOutputs = 4;

Dims over_all_axes(const Dims& space, std::int64_t otherwise) {
  return joined({{otherwise}, space, {otherwise}});
}

// The input `step` apart, among zeros. Negative padding cuts it instead.
ValueId spread(Builder& builder, ValueId x, DType dtype, const Dims& step, const Dims& before,
               const Dims& after) {
  const Sizes given = builder.shape(x);
  Sizes padded = given;
  Sizes kept = given;
  Dims start = before;
  Dims skipped = before;
  Dims steps = step;
  for (std::size_t i = 0; i < step.size(); ++i) {
    if (given[i + 1] == 1) steps[i] = 1;
    start[i] = std::max<std::int64_t>(before[i], 0);
    skipped[i] = start[i] - before[i];
    const Size span = (given[i + 1] - 1) * step[i] + 1;
    kept[i + 1] = span + before[i] + after[i];
    padded[i + 1] = ir::greatest(start[i] + span, skipped[i] + kept[i + 1]);
  }
  if (padded != given) {
    x = builder.add(Op::Update, padded, {builder.filled(0, dtype, padded), x},
                    ir::Attributes::of_window({over_all_axes(start, 0), over_all_axes(steps, 1)}));
  }
  if (kept == padded) return x;
  return builder.add(Op::Slice, kept, {x},
                     ir::Attributes::of_window({over_all_axes(skipped, 0), Dims(kept.size(), 1)}));
}

// (places..., groups, 1, inputs, window...), for a convolution with these weights and this result.
ValueId unfolded(Builder& builder, const ir::Node& convolution, const Sizes& weights,
                 const Sizes& result) {
  ir::Convolution geometry = convolution.convolution();
  const auto rank = static_cast<std::int64_t>(geometry.rank());
  const Sizes channels{weights[0], 1, weights.back()};
  const Sizes window = ir::part(weights, 2, rank + 2);
  const Sizes places = ir::part(result, 0, rank + 1);
  for (std::int64_t i = 0; i < rank; ++i) {
    if (places[i + 1] == 1) geometry.step[i] = 1;
    if (window[i] == 1) geometry.dilation[i] = 1;
  }
  ValueId x = spread(builder, convolution.inputs[0], convolution.dtype, Dims(rank, 1),
                     geometry.before, geometry.after);
  x = builder.reshape(x, joined({ir::part(builder.shape(x), 0, rank + 1), channels}));
  return builder.add(
      Op::Unfold, joined({places, channels, window}), {x},
      ir::Attributes::of_sliding({ir::counting(1, rank + 1), geometry.step, geometry.dilation}));
}

// Those windows as (groups, places, taps and inputs).
ValueId as_matrices(Builder& builder, ValueId windows) {
  const Sizes shape = builder.shape(windows);
  const std::int64_t rank = std::ssize(shape) / 2 - 2;
  const ValueId ordered = builder.transpose(windows, joined({{rank + 1, rank + 2},
                                                             ir::counting(0, rank + 1),
                                                             ir::counting(rank + 4, 2 * rank + 4),
                                                             {rank + 3}}));
  return builder.reshape(builder.row_major(ordered),
                         {shape[rank + 1], ir::element_count(ir::part(shape, 0, rank + 1)),
                          ir::element_count(ir::part(shape, rank + 3, shape.size()))});
}

}  // namespace

ir::Node as_ordinary_convolution(ir::Graph& graph, const ir::Node& transposed) {
  Builder builder(graph, transposed.where);
  const ir::Convolution given = transposed.convolution();
  const Sizes weights = builder.shape(transposed.inputs[1]);
  const Dims none(given.rank(), 0);
  Dims before, after;
  Dims start(weights.size(), 0);
  Dims step(weights.size(), 1);
  for (std::size_t i = 0; i < given.rank(); ++i) {
    start[i + 2] = weights[i + 2] - 1;
    step[i + 2] = -1;
    before.push_back(start[i + 2] * given.dilation[i] - given.before[i]);
    after.push_back(start[i + 2] * given.dilation[i] - given.after[i]);
  }
  const ir::Operands inputs{
      spread(builder, transposed.inputs[0], transposed.dtype, given.step, before, after),
      builder.add(Op::Slice, weights, {transposed.inputs[1]},
                  ir::Attributes::of_window({start, step}))};
  const ir::Convolution ordinary{false, Dims(given.rank(), 1), given.dilation, none, none};
  return {Op::Conv, transposed.dtype,      transposed.shape,
          inputs,   ordinary.attributes(), transposed.where};
}

ValueId add_window_products(ir::Graph& graph, const ir::Node& convolution,
                            const std::function<ValueId(ir::Node)>& add_matmul) {
  Builder builder(graph, convolution.where);
  const std::int64_t rank = std::ssize(convolution.shape) - 2;
  const Sizes weights = builder.shape(convolution.inputs[1]);
  const std::int64_t groups = weights[0], outputs = weights[1], inputs = weights.back();
  const Sizes window = ir::part(weights, 2, rank + 2);
  const Sizes places = ir::part(convolution.shape, 0, rank + 1);
  const ValueId x = unfolded(builder, convolution, weights, convolution.shape);
  const Dims window_axes = ir::counting(rank + 4, 2 * rank + 4);

  if (outputs <= kFewOutputs && allows(ir::TypeRule::Accumulate, convolution.dtype)) {
    const ValueId factors = builder.transpose(
        convolution.inputs[1], joined({{0, 1, rank + 2}, ir::counting(2, rank + 2)}));
    const ValueId products =
        builder.add(Op::Mul, joined({places, {groups, outputs, inputs}, window}), {x, factors});
    return builder.reshape(builder.add(Op::Sum, joined({places, {groups, outputs}}), {products},
                                       ir::Attributes::of_axes(joined({{rank + 3}, window_axes}))),
                           convolution.shape);
  }
  const Size rows = ir::element_count(places);
  const std::int64_t depth = ir::element_count(window) * inputs;
  const ir::Operands factors{
      as_matrices(builder, x),
      builder.transpose(builder.reshape(convolution.inputs[1], {groups, outputs, depth}),
                        {0, 2, 1})};
  const ValueId product = add_matmul(
      {Op::Matmul, convolution.dtype, {groups, rows, outputs}, factors, {}, convolution.where});
  return builder.reshape(builder.transpose(product, {1, 0, 2}), convolution.shape);
}

ir::Node with_padded_input(ir::Graph& graph, ir::Node convolution) {
  Builder builder(graph, convolution.where);
  ir::Convolution geometry = convolution.convolution();
  convolution.inputs[0] = spread(builder, convolution.inputs[0], convolution.dtype,
                                 Dims(geometry.rank(), 1), geometry.before, geometry.after);
  geometry.before = geometry.after = Dims(geometry.rank(), 0);
  convolution.attributes = geometry.attributes();
  return convolution;
}

ValueId add_weight_products(ir::Graph& graph, const ir::Node& gradient,
                            const std::function<ValueId(ir::Node)>& add_matmul) {
  Builder builder(graph, gradient.where);
  const ValueId windows = as_matrices(
      builder, unfolded(builder, gradient, gradient.shape, builder.shape(gradient.inputs[1])));
  const Sizes sizes = builder.shape(windows);
  const std::int64_t groups = sizes[0], outputs = gradient.shape[1];
  const ValueId cotangent = builder.transpose(
      builder.reshape(gradient.inputs[1], {sizes[1], groups, outputs}), {1, 2, 0});
  const ValueId product = add_matmul({Op::Matmul,
                                      gradient.dtype,
                                      {groups, outputs, sizes[2]},
                                      {cotangent, windows},
                                      {},
                                      gradient.where});
  return builder.reshape(product, gradient.shape);
}

}  // namespace lazuli::passes
