#include "ir/threefry.hpp"

#include "ir/instr_builder.hpp"

namespace lazuli::ir {

InstrId expand_threefry(InstrBuilder& builder, DType /*dtype*/, std::span<const InstrId> operands) {
  const InstrId key = operands[0], counter = operands[1];
  const auto word = [&](Op op, InstrId a, InstrId b) {
    return builder.apply(op, DType::UInt32, {a, b});
  };
  const auto number = [&](double value) { return builder.constant(value, DType::UInt32); };
  const InstrId word_bits = builder.constant(32, DType::UInt64);
  const auto low = [&](InstrId x) { return builder.apply(Op::Cast, DType::UInt32, {x}); };
  const auto high = [&](InstrId x) {
    return low(builder.apply(Op::Shr, DType::UInt64, {x, word_bits}));
  };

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
  const InstrId upper = builder.apply(Op::Shl, DType::UInt64,
                                      {builder.apply(Op::Cast, DType::UInt64, {x1}), word_bits});
  return builder.apply(Op::Or, DType::UInt64,
                       {upper, builder.apply(Op::Cast, DType::UInt64, {x0})});
}

}  // namespace lazuli::ir
