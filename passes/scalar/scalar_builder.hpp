// Appends instructions to a ScalarProgram. It merges equal ones, and puts each in the outermost
// loop where it can run.
#pragma once

#include <span>
#include <unordered_map>

#include "ir/scalar_program.hpp"
#include "passes/domain.hpp"

namespace lazuli::passes {

using ir::InstrId;

// Ends an attempt to write a program, which is too long or cannot be written on these points.
struct Unfit {};

class ScalarBuilder {
 public:
  using Kind = ir::ScalarInstr::Kind;
  using Args = detail::SmallVector<InstrId, 3>;

  // It throws Unfit once the instructions cost more than the budget.
  ScalarBuilder(const Shape& points, std::int64_t budget);

  // The instruction's `loop` is the outermost that it may run in.
  InstrId add(ir::ScalarInstr instr);
  // The same, even if there is an equal one.
  InstrId append(ir::ScalarInstr instr);
  void spend(std::int64_t cost);

  InstrId constant(ir::Bits bits, DType dtype);
  InstrId integer(std::int64_t value) { return constant(ir::to_bits(value), DType::Int64); }
  // A number that is no part of the code, so that other sizes share that.
  InstrId size(std::int64_t value);
  InstrId position(const Affine& index);
  InstrId apply(ir::Op op, DType dtype, const Args& args);
  InstrId cast(InstrId value, DType dtype) { return apply(ir::Op::Cast, dtype, {value}); }
  InstrId select(InstrId condition, InstrId yes, InstrId no);
  InstrId equal(InstrId a, InstrId b) { return apply(ir::Op::Eq, DType::Bool, {a, b}); }
  // Of int64s, either of which may be missing.
  InstrId plus(InstrId a, InstrId b);
  InstrId times(InstrId index, std::int64_t stride);
  // Combines neighbours first, which keeps the chain of dependent ops short.
  InstrId reduce(ir::Op reduction, DType dtype, std::span<const InstrId> terms);

  int access(int buffer, const Affine& index);
  // `offset` may be missing.
  InstrId load(int buffer, DType dtype, const Affine& index, InstrId offset, int loop = 0);
  void store(int buffer, InstrId value, const Affine& index, InstrId offset, int loop);

  [[nodiscard]] const ir::ScalarInstr& operator[](InstrId id) const { return program.instrs[id]; }
  [[nodiscard]] Affine at(std::int64_t offset) const {
    return {offset, Sizes(program.points.size(), 0)};
  }

  ir::ScalarProgram program;

 private:
  using Key = std::vector<std::int64_t>;
  struct Hash {
    std::size_t operator()(const Key& key) const;
  };

  InstrId expand(ir::Op op, DType dtype, const Args& args);

  std::int64_t budget_;
  std::unordered_map<Key, InstrId, Hash> known_;
  std::unordered_map<Key, int, Hash> accesses_;
};

inline bool is_uniform(const Affine& index) {
  return std::ranges::all_of(index.coefficients, [](Size step) { return step == 0; });
}

}  // namespace lazuli::passes
