// What each elementwise op does to one element.
#pragma once

#include <array>

#include "ir/op.hpp"

namespace lazuli::reference {

// `operand_type` is that of the last operand; `type` is the result's.
ir::Bits apply(ir::Op op, DType type, DType operand_type, const std::array<ir::Bits, 3>& operands);

}  // namespace lazuli::reference
