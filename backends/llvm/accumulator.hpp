// The code of one of a stage's accumulations.
#pragma once

#include "backends/llvm/stage_operands.hpp"

namespace lazuli::jit {

// Values that are being combined. For a Locate, each has the position at which it was found.
struct Totals {
  DType dtype = DType::Unknown;
  Pack values;
  Pack positions = {};

  // To carry them round a loop, in a list with others.
  void append_to(Pack& list) const;
  void take_from(std::span<llvm::Value* const>& list);
};

class Accumulator {
 public:
  Accumulator(VectorBuilder& builder, StageOperands& operands, const Stage& stage,
              const Accumulation& sum)
      : builder_(builder), operands_(operands), stage_(stage), sum_(sum) {}

  // Whether each column has a total of its own. Otherwise each row has.
  [[nodiscard]] bool has_columns() const {
    return stage_.operands[sum_.operand].variation == Variation::Contiguous;
  }
  // Totals of nothing: in the operand's type, or in one for a few elements.
  Totals start(int vectors, bool is_partial);
  // What a span contributes, from the stage's values.
  [[nodiscard]] Totals parts(std::span<const Pack> values) const;

  // Lane by lane. The parts come after all that the totals have.
  void add(Totals& totals, const Totals& parts);
  // The same for all vectors of a span, into one.
  void add_along_row(Totals& total, Totals parts, const Span& span);

  // Both combine with what the operand already holds.
  void store_columns(const Totals& totals, const Span& span);
  void store_row(Totals total);

 private:
  Totals widened(Totals totals, DType dtype);
  Totals combined(const Totals& a, const Totals& b, bool is_in_order);
  llvm::Value* is_beyond(llvm::Value* a, llvm::Value* b, DType dtype);
  Totals across_lanes(Totals total);
  Totals held(const Span& span);

  VectorBuilder& builder_;
  StageOperands& operands_;
  const Stage& stage_;
  const Accumulation& sum_;
};

}  // namespace lazuli::jit
