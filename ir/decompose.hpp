// Appends instructions to a loop program. Ops that stay whole in the graph, so that they can be
// matched and named, are spelt out here, once for all backends that generate code.
#pragma once

#include "ir/loop_program.hpp"

namespace lazuli::ir {

class InstrBuilder {
 public:
  explicit InstrBuilder(LoopProgram& program) : program_(program) {}

  InstrId add(Instr instr);
  InstrId constant_bits(Bits bits, DType dtype);
  InstrId constant(double value, DType dtype);
  // Any elementwise op. No Copy, Relu, Sigmoid, Silu or Threefry reaches the program.
  InstrId apply(Op op, DType dtype, const detail::SmallVector<InstrId, 3>& args);

 private:
  InstrId activation(Op op, DType dtype, InstrId x);
  InstrId threefry(InstrId key, InstrId counter);

  LoopProgram& program_;
};

}  // namespace lazuli::ir
