// Loops and branches: the ops that run graphs of their own, their bodies.
//
// A body sees nothing but its parameters. Parameter k is an `input k` or a `scalar k`, and stands
// for operand k. The op itself has no elements, and a `result` node selects each of its results.
//
//   op          operands                             outputs of the body     results
//   scan        count, states, slices, captured      next states, rows       states, stacked rows
//   while       goes on, states, captured            next states, goes on    states
//   cond        predicate, captured                  any, in each of two     those of one
//   checkpoint  captured                             any                     the same
//
// In a loop, parameter 0 is the counter, which starts at 0. The body gets the row of each slice
// that the counter names. A scan that has rows has the shape {length, 0}. It then takes no more
// steps than that, and the rows that it does not reach are zeros.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::ir {

inline constexpr int kMaxNesting = 32;
inline constexpr std::int64_t kNoLength = -1;

struct Bodies {
  std::vector<Graph> graphs;
  // What the transforms know besides, which text cannot hold: frontend/transforms/markers.hpp.
  std::shared_ptr<const void> rules;

  // These follow from the graphs, and take in the bodies that those have.
  std::vector<std::int64_t> key = {};  // Equal only if they compute the same.
  bool may_fail = false;
  bool has_complex = false;
  bool has_rules = false;
  bool stops_gradient = false;
  int nesting = 1;
};

std::shared_ptr<const Bodies> make_bodies(std::vector<Graph> graphs,
                                          std::shared_ptr<const void> rules = nullptr);
// Gives the node new bodies, with no rules.
void change_bodies(Node& control, const std::function<Graph(Graph)>& change);

inline const std::vector<Graph>& bodies_of(const Node& control) {
  return control.attributes.bodies()->graphs;
}
inline bool is_parameter(Op op) { return op == Op::Input || op == Op::Scalar; }
inline std::size_t parameter_of(const Node& node) {
  return static_cast<std::size_t>(node.attributes.parameter());
}
// Whether running the op could meet a bad index, or operands that it refuses.
inline bool may_fail(Op op, const Attributes& attributes) {
  return can_throw(op) || (is_control(op) && attributes.bodies()->may_fail);
}

inline Size length_of(const Node& control) {
  return control.shape.size() == 2 ? control.shape[0] : Size(kNoLength);
}
// For a count that comes from data.
std::int64_t steps_taken(std::int64_t count, std::int64_t length, const LoopForm& form);

// These two also take a factorisation.
std::size_t result_count(const Node& control);
// The node that selects a result of the control op `id`.
Node result_of(const Node& control, ValueId id, std::size_t index);

// What is wrong with the way in which a control op's operands and bodies fit together.
std::optional<std::string> check_control(const Graph& graph, const Node& control);

// `vmap` makes a while loop of this form, in which each element of the batch ends by itself: one
// state is a mask over the leading axes of all, the loop goes on while any of it is true, and
// elements keep their state once theirs is false. Returns the number of that state.
std::optional<std::size_t> find_mask(Op op, const Attributes& attributes);

}  // namespace lazuli::ir
