#include "passes/scalar/scalar_builder.hpp"

#include "ir/hash.hpp"
#include "ir/instr_builder.hpp"
#include "ir/key.hpp"

namespace lazuli::passes {

using ir::kNoInstr;
using ir::Op;

std::size_t ScalarBuilder::Hash::operator()(const Key& key) const { return ir::hash_words(key); }

ScalarBuilder::ScalarBuilder(const Shape& points, std::int64_t budget)
    : program{points}, budget_(budget) {}

void ScalarBuilder::spend(std::int64_t cost) {
  budget_ -= cost;
  if (budget_ < 0) throw Unfit();
}

InstrId ScalarBuilder::append(ir::ScalarInstr instr) {
  // What calls a library is short in code.
  constexpr int kDearest = 24;
  spend(instr.kind == Kind::Apply      ? std::clamp(info(instr.op).cost, 1, kDearest)
        : instr.kind == Kind::Constant ? 0
                                       : 1);
  if (instr.kind != Kind::Final) {
    for (const InstrId arg : instr.args) {
      instr.loop = std::max(instr.loop, (*this)[arg].loop);
      instr.varies = instr.varies || (*this)[arg].varies;
    }
  }
  if (instr.access >= 0)
    instr.varies = instr.varies || !is_uniform({0, program.accesses[instr.access].strides});
  program.instrs.push_back(std::move(instr));
  return static_cast<InstrId>(program.instrs.size() - 1);
}

InstrId ScalarBuilder::add(ir::ScalarInstr instr) {
  Key key;
  key.reserve(12);
  ir::append_key(key, instr);
  const auto [known, is_new] = known_.try_emplace(std::move(key));
  if (is_new) known->second = append(std::move(instr));
  return known->second;
}

InstrId ScalarBuilder::constant(ir::Bits bits, DType dtype) {
  return add({.kind = Kind::Constant, .dtype = dtype, .bits = bits});
}

InstrId ScalarBuilder::size(std::int64_t value) {
  return add(
      {.kind = Kind::Position, .dtype = DType::Int64, .access = access(ir::kNoBuffer, at(value))});
}

InstrId ScalarBuilder::position(const Affine& index) {
  if (is_uniform(index)) return integer(index.offset);
  return add(
      {.kind = Kind::Position, .dtype = DType::Int64, .access = access(ir::kNoBuffer, index)});
}

InstrId ScalarBuilder::expand(Op op, DType dtype, const Args& args) {
  ir::LoopProgram spelt;
  ir::InstrBuilder builder(spelt);
  Args stand_ins;
  for (const InstrId arg : args) stand_ins.push_back(builder.load(0, (*this)[arg].dtype));
  const InstrId result = builder.apply(op, dtype, stand_ins);
  std::vector<InstrId> own(args.begin(), args.end());
  for (const ir::Instr& instr : std::span(spelt.instrs).subspan(args.size())) {
    Args operands;
    for (const InstrId arg : instr.args) operands.push_back(own[arg]);
    own.push_back(instr.kind == ir::Instr::Kind::Constant ? constant(instr.bits, instr.dtype)
                                                          : apply(instr.op, instr.dtype, operands));
  }
  return own[result];
}

InstrId ScalarBuilder::apply(Op op, DType dtype, const Args& args) {
  if (info(op).expansion != nullptr) return expand(op, dtype, args);
  const ir::ScalarInstr& first = (*this)[args[0]];
  if (op == Op::Cast && first.dtype == dtype) return args[0];
  if (op == Op::Cast && first.kind == Kind::Constant)
    return constant(ir::convert_bits(first.bits, first.dtype, dtype), dtype);
  // (b - a)^2 has the bits of (a - b)^2, so two points share the work on their distance.
  if (op == Op::Mul && args[0] == args[1] && first.op == Op::Sub && first.args[0] > first.args[1]) {
    const InstrId opposite = apply(Op::Sub, dtype, {first.args[1], first.args[0]});
    return apply(op, dtype, {opposite, opposite});
  }
  return add({Kind::Apply, dtype, op, args});
}

InstrId ScalarBuilder::select(InstrId condition, InstrId yes, InstrId no) {
  return yes == no ? yes : apply(Op::Where, (*this)[yes].dtype, {condition, yes, no});
}

InstrId ScalarBuilder::plus(InstrId a, InstrId b) {
  if (a == kNoInstr || b == kNoInstr) return std::max(a, b);
  return apply(Op::Add, DType::Int64, {a, b});
}

InstrId ScalarBuilder::times(InstrId index, std::int64_t stride) {
  constexpr std::int64_t kTiny = 8;
  if (stride == 1) return index;
  return apply(Op::Mul, DType::Int64, {index, stride <= kTiny ? integer(stride) : size(stride)});
}

// It rounds as docs/numerics.md says that a reduction does.
InstrId ScalarBuilder::reduce(Op reduction, DType dtype, std::span<const InstrId> terms) {
  constexpr std::size_t kAddedNarrow = 16, kMultipliedNarrow = 4;
  if (terms.empty()) return constant(ir::identity(reduction, dtype), dtype);
  const std::size_t most_narrow = dtype != DType::Float32 ? SIZE_MAX
                                  : reduction == Op::Sum  ? kAddedNarrow
                                  : reduction == Op::Prod && terms.size() > kMultipliedNarrow
                                      ? 1
                                      : SIZE_MAX;
  std::vector<InstrId> level(terms.begin(), terms.end());
  // The identity turns -0 into 0.
  if (reduction == Op::Sum && is_floating(dtype))
    level.back() = apply(Op::Add, dtype, {level.back(), constant(0, dtype)});
  for (std::size_t combined = 1; level.size() > 1; combined *= 2) {
    const DType working = combined < most_narrow ? dtype : DType::Float64;
    std::vector<InstrId> next;
    for (std::size_t i = 0; i + 1 < level.size(); i += 2)
      next.push_back(apply(ir::combiner(reduction), working,
                           {cast(level[i], working), cast(level[i + 1], working)}));
    if (level.size() % 2 == 1) next.push_back(level.back());
    level = std::move(next);
  }
  return cast(level[0], dtype);
}

int ScalarBuilder::access(int buffer, const Affine& index) {
  Key key{buffer, index.offset};
  ir::append_key(key, index.coefficients);
  const auto [known, is_new] = accesses_.try_emplace(std::move(key), std::ssize(program.accesses));
  if (is_new) program.accesses.push_back({buffer, index.offset, index.coefficients});
  return known->second;
}

InstrId ScalarBuilder::load(int buffer, DType dtype, const Affine& index, InstrId offset,
                            int loop) {
  return add({.kind = Kind::Load,
              .dtype = dtype,
              .args = offset == kNoInstr ? Args() : Args{offset},
              .access = access(buffer, index),
              .loop = loop});
}

void ScalarBuilder::store(int buffer, InstrId value, const Affine& index, InstrId offset,
                          int loop) {
  append({.kind = Kind::Store,
          .dtype = (*this)[value].dtype,
          .args = offset == kNoInstr ? Args{value} : Args{value, offset},
          .access = access(buffer, index),
          .loop = loop});
}

}  // namespace lazuli::passes
