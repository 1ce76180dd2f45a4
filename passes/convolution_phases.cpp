#include "passes/convolution_phases.hpp"

#include <cmath>

#include "passes/builder.hpp"

namespace lazuli::passes {
namespace {

using ir::Dims;
using ir::joined;
using ir::Op;
using ir::ValueId;

// On fewer places, sorting the weights would take longer than using them.
constexpr std::int64_t kFewestPlaces = 16;

bool has_phases(const ir::Node& node, const Sizes& input, const Sizes& weights) {
  const ir::Convolution geometry = node.convolution();
  for (std::size_t i = 0; i < geometry.rank(); ++i) {
    if (weights[i + 2] % geometry.step[i] != 0 || geometry.dilation[i] != 1 ||
        geometry.before[i] < 0 || geometry.after[i] < 0)
      return false;
  }
  return is_floating(node.dtype) && itemsize(node.dtype) >= 4 && weights[0] == 1 &&
         ir::element_count(geometry.step) > 1 && 2 * weights.size() <= ir::kMaxRank &&
         ir::element_count(input) >= kFewestPlaces * input.back();
}

// As (1, phases and outputs, shorter window..., inputs), with the window reversed.
ValueId weights_by_phase(Builder& builder, ValueId weights, const Dims& steps) {
  const Sizes given = builder.shape(weights);
  const std::int64_t rank = std::ssize(steps);
  Sizes split{given[1]}, window, start{0};
  Dims direction{1}, phase_axes, tap_axes;
  for (std::int64_t i = 0; i < rank; ++i) {
    window.push_back(given[i + 2] / steps[i]);
    split = joined<Sizes>({split, {window[i], steps[i]}});
    start = joined<Sizes>({start, {window[i] - 1, 0}});
    direction = joined({direction, {-1, 1}});
    tap_axes.push_back(2 * i + 1);
    phase_axes.push_back(2 * i + 2);
  }
  split.push_back(given.back());
  start.push_back(0);
  direction.push_back(1);
  const ValueId reversed = builder.add(Op::Slice, split, {builder.reshape(weights, split)},
                                       ir::Attributes::of_window({start, direction}));
  const ValueId sorted =
      builder.transpose(reversed, joined({phase_axes, {0}, tap_axes, {2 * rank + 1}}));
  return builder.reshape(
      builder.copy(sorted),
      joined<Sizes>({{1, given[1] * ir::element_count(steps)}, window, {given.back()}}));
}

// The taps of all other phases meet zeros, which gives NaN if one is not finite. This is that NaN,
// or else -0, as (phases, outputs).
ValueId skipped_products(Builder& builder, ValueId weights, std::int64_t phases, DType dtype) {
  const Sizes all = builder.shape(weights), each{phases, all[1] / phases};
  const auto number = [&](double value) {
    return builder.constant(ir::encode(value, dtype), dtype);
  };
  const ValueId zeros =
      builder.add(Op::Sum, {1, all[1]}, {builder.add(Op::Sub, all, {weights, weights})},
                  ir::Attributes::of_axes(ir::counting(2, std::ssize(all))));
  const ValueId is_bad =
      builder.cast(builder.compare(Op::Ne, builder.reshape(zeros, each), number(0)), dtype);
  const ValueId total = builder.add(Op::Sum, {each[1]}, {is_bad}, ir::Attributes::of_axis(0));
  const ValueId others = builder.add(Op::Sub, each, {total, is_bad});
  return builder.add(Op::Where, each,
                     {builder.compare(Op::Ne, others, number(0)), number(NAN), number(-0.0)});
}

}  // namespace

std::optional<ValueId> add_by_phases(ir::Graph& graph, const ir::Node& transposed,
                                     const std::function<ValueId(ir::Node)>& add_convolution) {
  Builder builder(graph, transposed.where);
  const Sizes input = builder.shape(transposed.inputs[0]);
  if (!has_phases(transposed, input, builder.shape(transposed.inputs[1]))) return std::nullopt;
  const ir::Convolution given = transposed.convolution();
  const auto rank = static_cast<std::int64_t>(given.rank());
  const ValueId weights = weights_by_phase(builder, transposed.inputs[1], given.step);
  const Sizes taps = builder.shape(weights);

  ir::Convolution ordinary{false, Dims(rank, 1), Dims(rank, 1), {}, {}};
  Sizes places{input[0]}, whole{input[0]};
  Dims order{0};
  for (std::int64_t i = 0; i < rank; ++i) {
    ordinary.before.push_back(taps[i + 2] - 1);
    places.push_back(input[i + 1] + ordinary.before[i]);
    whole.push_back(places.back() * given.step[i]);
    order = joined({order, {i + 1, rank + i + 1}});
  }
  ordinary.after = ordinary.before;
  const Sizes shape = joined<Sizes>({places, {taps[1]}}), outputs{transposed.shape.back()};
  const ValueId sums = add_convolution({Op::Conv,
                                        transposed.dtype,
                                        shape,
                                        {transposed.inputs[0], weights},
                                        ordinary.attributes(),
                                        transposed.where});
  const ValueId skipped =
      skipped_products(builder, weights, ir::element_count(given.step), transposed.dtype);
  ValueId y = builder.add(Op::Add, shape, {sums, builder.reshape(skipped, {taps[1]})});
  y = builder.reshape(y, joined<Sizes>({places, given.step, outputs}));
  y = builder.transpose(y, joined({order, {2 * rank + 1}}));
  y = builder.reshape(y, joined({whole, outputs}));
  return builder.add(
      Op::Slice, transposed.shape, {y},
      ir::Attributes::of_window({joined({{0}, given.before, {0}}), Dims(rank + 2, 1)}));
}

}  // namespace lazuli::passes
