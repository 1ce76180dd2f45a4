#include "frontend/transforms/rules.hpp"

namespace lazuli::frontend {

// A gather, like a slice, adds to one part of its operand's cotangent. Cotangent::add_use does
// that. A control op has several results, and its rules are in control_rules.hpp. So has a
// factorisation, whose derivative is `pull_back_factors`.
Rules rules_of(ir::Op op) {
  using enum ir::OpClass;
  switch (class_of(op)) {
    case Elementwise: return {pull_back_elementwise, batch_broadcasting};
    case View: return {pull_back_view, batch_view};
    case Reduce: return {pull_back_reduction, batch_axes};
    case Gather: return {nullptr, batch_gather};
    case Assemble: return {pull_back_assembly, batch_axes};
    case AlongAxis: return {pull_back_scan, batch_axes};
    case Scatter: return {pull_back_scatter, batch_axes};
    case Contraction: return {pull_back_contraction, batch_contraction};
    case Segments: return {pull_back_segments, batch_segments};
    case Library: return {pull_back_library, batch_library};
    case Collective: return {pull_back_collective, batch_collective};
    case Source:
    case Factorization:
    case Control:
    case Result: break;
  }
  internal_error(cat(info(op).name, " has no rules of this kind"));
}

}  // namespace lazuli::frontend
