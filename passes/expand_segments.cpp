// The running count of the offsets gives each term the number of its segment, plus one. The terms
// before the first segment and after the last go to two spare rows.
#include "passes/expand_segments.hpp"

#include "ir/requirement.hpp"
#include "passes/builder.hpp"

namespace lazuli::passes {

using ir::Op;
using ir::ValueId;

ValueId add_as_scatter(ir::Graph& graph, const ir::Node& sum,
                       const std::function<ValueId(ir::Node)>& add) {
  Builder builder(graph, sum.where);
  const auto along = ir::Attributes::of_axis(0);
  const auto number = [&](std::int64_t value) {
    return builder.constant(ir::to_bits(value), DType::Int64);
  };
  const auto rows = [&](ValueId value, Size first, Size count) {
    Sizes shape = builder.shape(value);
    ir::Window window{Sizes(shape.size(), 0), ir::Dims(shape.size(), 1)};
    shape[0] = count;
    window.start[0] = first;
    return builder.add(Op::Slice, shape, {value}, ir::Attributes::of_window(window));
  };
  const auto add_up = [&](const Sizes& shape, ValueId places, ValueId terms) {
    const DType dtype = graph[terms].dtype;
    return add({Op::ScatterAdd,
                dtype,
                shape,
                {builder.filled(0, dtype, shape), places, terms},
                along,
                sum.where});
  };
  const ValueId terms = sum.inputs[0], offsets = sum.inputs[1];
  const Size length = graph[terms].shape[0], count = sum.shape[0];
  const Sizes ends{count + 1};

  const ValueId before = builder.add(
      Op::Concat, ends, {builder.filled(0, DType::Int64, {1}), rows(offsets, 0, count)}, along);
  const ValueId is_good =
      builder.add(Op::And, ends,
                  {builder.compare(Op::Le, before, offsets),
                   builder.compare(Op::Le, offsets, builder.count(length, DType::Int64))});
  const ValueId checked = builder.add(
      Op::Where, ends,
      {is_good, offsets, number(static_cast<std::int64_t>(ir::Requirement::OffsetsInOrder))});
  const ValueId marks = add_up({length + 1}, checked, builder.broadcast(number(1), ends));
  const ValueId counted = add({Op::Cumsum, DType::Int64, {length + 1}, {marks}, along, sum.where});

  Sizes places(sum.shape.size(), 1), spare = sum.shape;
  places[0] = length;
  spare[0] += 2;
  return rows(add_up(spare, builder.reshape(rows(counted, 0, length), places), terms), 1, count);
}

}  // namespace lazuli::passes
