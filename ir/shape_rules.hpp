// The shape of each op's result. Recording, the parser and the verifier all use these rules.
#pragma once

#include <span>
#include <string>

#include "ir/op.hpp"

namespace lazuli::ir {

// Whether an op's operands and attributes decide its shape. Other ops, such as reshape, state it.
bool has_shape_rule(Op op);

struct RuledShape {
  Shape shape;
  std::string fault = {};  // Why the operands do not fit each other. It is empty if they do.
};

// The op must have a rule, and its axes must be in range. A reduction's axes are dropped.
RuledShape result_shape(Op op, std::span<const Shape* const> operands,
                        const Attributes& attributes);

}  // namespace lazuli::ir
