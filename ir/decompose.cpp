#include "ir/decompose.hpp"

#include <array>

#include "ir/threefry.hpp"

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
  switch (op) {
    case Op::Copy:
    case Op::StopGradient: return args[0];
    case Op::Threefry: return threefry(args[0], args[1]);
    case Op::Relu: return apply(Op::Maximum, dtype, {args[0], constant(0, dtype)});
    case Op::Sigmoid:
    case Op::Silu: {
      const DType wide = ir::widen_half(dtype);  // One op rounds once.
      return apply(Op::Cast, dtype, {activation(op, wide, apply(Op::Cast, wide, args))});
    }
    case Op::Cast:
      if (program_.instrs[args[0]].dtype == dtype) return args[0];
      break;
    default: break;
  }
  return add({Instr::Kind::Apply, dtype, op, args});
}

InstrId InstrBuilder::activation(Op op, DType dtype, InstrId x) {
  const InstrId one = constant(1, dtype);
  const InstrId decay = apply(Op::Exp, dtype, {apply(Op::Neg, dtype, {x})});
  return apply(Op::Div, dtype, {op == Op::Silu ? x : one, apply(Op::Add, dtype, {one, decay})});
}

InstrId InstrBuilder::threefry(InstrId key, InstrId counter) {
  const auto word = [&](Op op, InstrId a, InstrId b) { return apply(op, DType::UInt32, {a, b}); };
  const auto number = [&](double value) { return constant(value, DType::UInt32); };
  const InstrId word_bits = constant(32, DType::UInt64);
  const auto low = [&](InstrId x) { return apply(Op::Cast, DType::UInt32, {x}); };
  const auto high = [&](InstrId x) { return low(apply(Op::Shr, DType::UInt64, {x, word_bits})); };

  std::array<InstrId, 3> keys{low(key), high(key), 0};
  keys[2] = word(Op::Xor, word(Op::Xor, keys[0], keys[1]), number(kThreefryParity));
  InstrId x0 = word(Op::Add, low(counter), keys[0]);
  InstrId x1 = word(Op::Add, high(counter), keys[1]);
  for (int round = 0; round < kThreefryRounds; ++round) {
    const int turn = kThreefryRotations[round % 8];
    x0 = word(Op::Add, x0, x1);
    const InstrId left = word(Op::Shl, x1, number(turn));
    x1 = word(Op::Xor, word(Op::Or, left, word(Op::Shr, x1, number(32 - turn))), x0);
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x0 = word(Op::Add, x0, keys[injection % 3]);
    x1 = word(Op::Add, x1, word(Op::Add, keys[(injection + 1) % 3], number(injection)));
  }
  const InstrId upper =
      apply(Op::Shl, DType::UInt64, {apply(Op::Cast, DType::UInt64, {x1}), word_bits});
  return apply(Op::Or, DType::UInt64, {upper, apply(Op::Cast, DType::UInt64, {x0})});
}

}  // namespace lazuli::ir
