// The range of an op's results, from the ranges of its operands.
#pragma once

#include <span>

#include "ir/known_range.hpp"
#include "ir/op.hpp"
#include "lazuli/detail/small_vector.hpp"

namespace lazuli::ir {

struct RangeOperand {
  Range range;
  DType dtype = DType::Unknown;
  bool is_empty = false;
};
using RangeOperands = detail::SmallVector<RangeOperand, 3>;

// If not, the ranges of the operands do not matter.
bool range_follows_inputs(Op op, DType dtype);
// An op that gives positions, as an iota or an argsort does, chooses among this many.
Range range_of_result(Op op, DType dtype, std::span<const RangeOperand> operands,
                      std::int64_t positions);
Range range_of_number(Bits bits, DType dtype);
// No wider than the type allows.
Range within_type(Range range, DType dtype);

}  // namespace lazuli::ir
