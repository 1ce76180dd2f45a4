// Appends instructions to a loop program.
#pragma once

#include <functional>
#include <span>

#include "ir/graph.hpp"
#include "ir/loop_program.hpp"

namespace lazuli::ir {

class InstrBuilder {
 public:
  explicit InstrBuilder(LoopProgram& program) : program_(program) {}

  InstrId add(Instr instr);
  InstrId load(int access, DType dtype);
  InstrId constant_bits(Bits bits, DType dtype);
  InstrId constant(double value, DType dtype);
  // Any elementwise op. One that has an expansion in the op table stays whole in the graph, so that
  // passes can match it, and is spelt out here.
  InstrId apply(Op op, DType dtype, const detail::SmallVector<InstrId, 3>& args);
  // `operand(i)` gives the second operand of the i-th post-op that has one.
  InstrId apply_post_ops(InstrId value, std::span<const PostOp> post_ops,
                         const std::function<InstrId(int)>& operand);

 private:
  LoopProgram& program_;
};

}  // namespace lazuli::ir
