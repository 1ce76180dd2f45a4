#include "ir/instr_builder.hpp"

namespace lazuli::ir {

InstrId InstrBuilder::add(Instr instr) {
  program_.instrs.push_back(std::move(instr));
  return static_cast<InstrId>(program_.instrs.size() - 1);
}

InstrId InstrBuilder::constant_bits(Bits bits, DType dtype) {
  return add({.kind = Instr::Kind::Constant, .dtype = dtype, .bits = bits});
}

InstrId InstrBuilder::constant(double value, DType dtype) {
  return constant_bits(encode(value, dtype), dtype);
}

InstrId InstrBuilder::apply(Op op, DType dtype, const detail::SmallVector<InstrId, 3>& args) {
  if (const auto expansion = info(op).expansion) return expansion(*this, dtype, args);
  if (op == Op::Cast && program_.instrs[args[0]].dtype == dtype) return args[0];
  return add({Instr::Kind::Apply, dtype, op, args});
}

}  // namespace lazuli::ir
