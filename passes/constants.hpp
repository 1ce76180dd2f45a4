// How passes recognise the numbers that are part of a graph.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace lazuli::passes {

inline std::optional<double> constant_value(const ir::Node& node) {
  if (node.op != ir::Op::Constant) return std::nullopt;
  return ir::decode<double>(node.attributes.bits(), node.dtype);
}

// Whether it has the bits of `value`, once that is rounded to its type.
inline bool is_constant(const ir::Node& node, double value) {
  return node.op == ir::Op::Constant && node.attributes.bits() == ir::encode(value, node.dtype);
}

}  // namespace lazuli::passes
