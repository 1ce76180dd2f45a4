// Appends instructions to a loop program. Ops that stay whole in the graph, so that they can be
// matched and named, are spelt out here, once for all backends that generate code.
#pragma once

#include "ir/loop_program.hpp"

namespace lazuli::passes {

class InstrBuilder {
 public:
  explicit InstrBuilder(ir::LoopProgram& program) : program_(program) {}

  ir::InstrId add(ir::Instr instr);
  ir::InstrId constant_bits(ir::Bits bits, DType dtype);
  ir::InstrId constant(double value, DType dtype);
  // Any elementwise op. No Copy, activation or Threefry reaches the program.
  ir::InstrId apply(ir::Op op, DType dtype, const detail::SmallVector<ir::InstrId, 3>& args);

 private:
  ir::InstrId activation(ir::Op op, DType dtype, ir::InstrId x);
  ir::InstrId threefry(ir::InstrId key, ir::InstrId counter);

  ir::LoopProgram& program_;
};

}  // namespace lazuli::passes
