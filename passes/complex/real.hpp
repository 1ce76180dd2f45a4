// A real value of a graph, with operators, so that a formula reads as one.
#pragma once

#include <initializer_list>

#include "ir/graph.hpp"
#include "passes/sizes.hpp"

namespace lazuli::passes::formula {

struct Real {
  ir::Graph* graph = nullptr;
  ir::ValueId id = ir::kNoValue;
  SourceLocation where = SourceLocation::unknown();  // Of the nodes that are made from it.

  [[nodiscard]] DType dtype() const { return (*graph)[id].dtype; }
  [[nodiscard]] Real number(double value) const {
    const auto bits = ir::Attributes::of_bits(ir::encode(value, dtype()));
    return {graph, graph->add({ir::Op::Constant, dtype(), {}, {}, bits}), where};
  }
};

inline Real apply(ir::Op op, std::initializer_list<Real> operands) {
  const Real& last = operands.end()[-1];
  ir::Node node{op, info(op).types == ir::TypeRule::Compare ? DType::Bool : last.dtype()};
  for (const Real& operand : operands) {
    node.shape =
        ir::broadcast_shapes(node.shape, (*last.graph)[operand.id].shape).value_or(Sizes{});
    node.inputs.push_back(operand.id);
  }
  node.where = last.where;
  return {last.graph, last.graph->add(std::move(node)), last.where};
}

template <ir::Op Op>
struct Function {
  Real operator()(const Real& x) const { return apply(Op, {x}); }
  Real operator()(const Real& a, const Real& b) const { return apply(Op, {a, b}); }
  Real operator()(const Real& a, double b) const { return apply(Op, {a, a.number(b)}); }
  Real operator()(double a, const Real& b) const { return apply(Op, {b.number(a), b}); }
};

template <class A, class B>
concept RealPair = std::same_as<A, Real> || std::same_as<B, Real>;

// clang-format off
template <class A, RealPair<A> B> Real operator+(const A& a, const B& b) { return Function<ir::Op::Add>()(a, b); }
template <class A, RealPair<A> B> Real operator-(const A& a, const B& b) { return Function<ir::Op::Sub>()(a, b); }
template <class A, RealPair<A> B> Real operator*(const A& a, const B& b) { return Function<ir::Op::Mul>()(a, b); }
template <class A, RealPair<A> B> Real operator/(const A& a, const B& b) { return Function<ir::Op::Div>()(a, b); }
template <class A, RealPair<A> B> Real operator<(const A& a, const B& b) { return Function<ir::Op::Lt>()(a, b); }
template <class A, RealPair<A> B> Real operator>(const A& a, const B& b) { return b < a; }
// clang-format on
inline Real operator-(const Real& x) { return apply(ir::Op::Neg, {x}); }
inline Real operator!(const Real& x) { return apply(ir::Op::Not, {x}); }
inline Real operator&(const Real& a, const Real& b) { return apply(ir::Op::And, {a, b}); }
inline Real operator|(const Real& a, const Real& b) { return apply(ir::Op::Or, {a, b}); }

inline Real select(const Real& condition, const Real& yes, const Real& no) {
  return apply(ir::Op::Where, {condition, yes, no});
}
inline Real select(const Real& condition, double yes, const Real& no) {
  return select(condition, no.number(yes), no);
}
inline Real select(const Real& condition, const Real& yes, double no) {
  return select(condition, yes, yes.number(no));
}

}  // namespace lazuli::passes::formula
