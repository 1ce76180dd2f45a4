#include "ir/instr_builder.hpp"

namespace lazuli::ir {

InstrId InstrBuilder::add(Instr instr) {
  program_.instrs.push_back(std::move(instr));
  return static_cast<InstrId>(program_.instrs.size() - 1);
}

InstrId InstrBuilder::load(int access, DType dtype) {
  return add({.kind = Instr::Kind::Load, .dtype = dtype, .access = access});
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

InstrId InstrBuilder::apply_post_ops(InstrId value, std::span<const PostOp> post_ops,
                                     const std::function<InstrId(int)>& operand) {
  const DType dtype = program_.instrs[value].dtype;
  int next = 0;
  for (const PostOp& post_op : post_ops) {
    detail::SmallVector<InstrId, 3> args{value};
    if (post_op.has_operand()) args.push_back(operand(next++));
    value = apply(post_op.op, dtype, args);
  }
  return value;
}

}  // namespace lazuli::ir
