#include "passes/builder.hpp"

#include <algorithm>

#include "passes/strided.hpp"

namespace lazuli::passes {

using ir::Op;
using ir::ValueId;

ValueId Builder::add(Op op, Sizes shape, ir::Operands inputs, ir::Attributes attributes) {
  const DType dtype = graph_[inputs.back()].dtype;
  return graph_.add(
      {op, dtype, std::move(shape), std::move(inputs), std::move(attributes), where_});
}

ValueId Builder::compare(Op op, ValueId a, ValueId b) {
  return graph_.add({op, DType::Bool, shape(a), {a, b}, {}, where_});
}

ValueId Builder::constant(ir::Bits bits, DType dtype) {
  return graph_.add({Op::Constant, dtype, {}, {}, ir::Attributes::of_bits(bits)});
}

ValueId Builder::count(Size size, DType dtype) {
  const ValueId id = constant(0, dtype);
  ir::set_count(graph_[id], size);
  return id;
}

ValueId Builder::filled(ir::Bits bits, DType dtype, const Sizes& shape) {
  return broadcast(constant(bits, dtype), shape);
}

ValueId Builder::cast(ValueId value, DType dtype) {
  if (graph_[value].dtype == dtype) return value;
  return graph_.add({Op::Cast, dtype, shape(value), {value}, {}, where_});
}

ValueId Builder::copy(ValueId value) { return add(Op::Copy, shape(value), {value}); }

ValueId Builder::row_major(ValueId value) {
  const auto [base, layout] = as_strided(graph_, value);
  return layout.is_row_major() && !is_number(graph_[base].op) ? value : copy(value);
}

ValueId Builder::reshape(ValueId value, const Sizes& shape) {
  return graph_[value].shape == shape ? value : add(Op::Reshape, shape, {value});
}

ValueId Builder::broadcast(ValueId value, const Sizes& shape) {
  return graph_[value].shape == shape ? value : add(Op::Broadcast, shape, {value});
}

ValueId Builder::transpose(ValueId value, ir::Dims order) {
  const Sizes result = ir::permuted(shape(value), order);
  if (graph_[value].op == Op::Broadcast) {
    const ValueId small = graph_[value].inputs[0];
    if (shape(small).empty()) return broadcast(small, result);
    return broadcast(transpose(reshape(small, ir::with_rank(shape(small), order.size())), order),
                     result);
  }
  if (graph_[value].op == Op::Transpose) {
    order = ir::permuted(graph_[value].attributes.axes(), order);
    value = graph_[value].inputs[0];
  }
  const ir::Layout layout{0, result, ir::permuted(ir::row_major_strides(shape(value)), order)};
  return layout.is_row_major()
             ? reshape(value, result)
             : add(Op::Transpose, result, {value}, ir::Attributes::of_axes(order));
}

}  // namespace lazuli::passes
