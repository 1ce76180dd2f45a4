// Short ways for a pass to add nodes. Each returns its operand where there is nothing to do.
#pragma once

#include "ir/graph.hpp"
#include "passes/sizes.hpp"

namespace lazuli::passes {

class Builder {
 public:
  // The new nodes get this source line.
  Builder(ir::Graph& graph, SourceLocation where) : graph_(graph), where_(where) {}

  // It has the type of its last operand.
  ir::ValueId add(ir::Op op, Sizes shape, ir::Operands inputs, ir::Attributes attributes = {});
  // `b` is a number, or has the shape of `a`.
  ir::ValueId compare(ir::Op op, ir::ValueId a, ir::ValueId b);
  ir::ValueId constant(ir::Bits bits, DType dtype);
  // A constant that is a size.
  ir::ValueId count(Size size, DType dtype);
  ir::ValueId filled(ir::Bits bits, DType dtype, const Sizes& shape);
  ir::ValueId cast(ir::ValueId value, DType dtype);
  ir::ValueId copy(ir::ValueId value);
  // A copy, unless the value is a row-major window of a buffer.
  ir::ValueId row_major(ir::ValueId value);

  ir::ValueId reshape(ir::ValueId value, const Sizes& shape);
  ir::ValueId broadcast(ir::ValueId value, const Sizes& shape);
  // It merges with a transpose, and moves below a broadcast.
  ir::ValueId transpose(ir::ValueId value, ir::Dims order);

  [[nodiscard]] Sizes shape(ir::ValueId value) const { return graph_[value].shape; }

 private:
  ir::Graph& graph_;
  SourceLocation where_;
};

}  // namespace lazuli::passes
