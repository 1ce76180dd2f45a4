// A float that is made only from numbers, integers and bools, with no type given, is weak. It is
// float32, but must not bring that type's rounding into float64 work, as in `x64 * sqrt(2.0)`.
//
// So its handle has a second node, the wide form, for which the same ops are recorded in float64.
// A cast to float64 takes that node, and all else takes the first. No node knows of another, so
// float32 work on a weak float runs as on any array, and an op that passes no wide form on gives a
// plain float32. A complex64 is weak in the same way, with a wide form in complex128.
#pragma once

#include <span>
#include <vector>

#include "backends/registry.hpp"
#include "frontend/lazy/record.hpp"

namespace lazuli::frontend {

// Whether a result of this type is weak, if an op that keeps weakness makes it of these operands.
inline bool gives_weak(const Common& operands, DType result) {
  return operands.is_weak && result == narrow_type(result) &&
         backends::widest_float(operands.device) == DType::Float64;
}

// A weak float, from the same work in both types.
inline NDArray weak(const NDArray& narrow, const NDArray& wide) {
  return Internals::wrap(Internals::node(narrow), Internals::node(wide));
}

// Applies an op that only moves elements, from a node to a node, to each form of the array.
template <class Move>
NDArray on_each_form(const NDArray& x, const Move& move) {
  const NodePtr wide = Internals::wide(x);
  return Internals::wrap(move(Internals::node(x)), wide ? move(wide) : nullptr);
}

// Arrays without their weakness, for code that knows only of nodes: each array's float32 form in
// its place, and after them all the wide forms of those at the positions `weak`.
struct Forms {
  explicit Forms(std::span<const NDArray> arrays);

  std::vector<NDArray> plain;
  std::vector<std::size_t> weak;
};

// The inverse.
std::vector<NDArray> joined_forms(std::vector<NDArray> plain, std::span<const std::size_t> weak);

}  // namespace lazuli::frontend
