// Leaves loops and branches only what they need, in the form that the later passes expect.
//
//   a state or a stack that nothing reads   ->  gone, with the work on it
//   a state that no step changes            ->  a captured operand
//   an operand that is captured twice       ->  one parameter
//   a constant or a number that is captured ->  one in the body
//
// Afterwards no result is empty, and each has exactly one node, which follows its op.
#include <algorithm>
#include <map>

#include "ir/control.hpp"
#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// What is needed of one control op.
class Needs {
 public:
  explicit Needs(const Node& control)
      : control_(control),
        form_(control.attributes.loop()),
        is_computed_(ir::result_count(control)),
        is_read_(control.inputs.size()) {
    for (const Graph& body : ir::bodies_of(control)) nodes_.emplace_back(body.nodes.size());
  }

  void add_result(std::size_t index) {
    if (index < form_.states) is_read_[1 + index] = true;
    if (is_computed_[index] || is_given(index)) return;
    is_computed_[index] = is_read_[0] = true;
    for (std::size_t number = 0; number < nodes_.size(); ++number) {
      const Graph& body = ir::bodies_of(control_)[number];
      open_.emplace_back(number, body.outputs[index]);
      if (control_.op == Op::While) open_.emplace_back(number, body.outputs.back());
    }
  }

  // Adds all that those results depend on.
  void complete() {
    while (!open_.empty()) {
      const auto [number, id] = open_.back();
      open_.pop_back();
      if (nodes_[number][id]) continue;
      nodes_[number][id] = true;
      const Node& node = ir::bodies_of(control_)[number][id];
      for (const ValueId input : node.inputs) open_.emplace_back(number, input);
      if (!ir::is_parameter(node.op)) continue;
      is_read_[ir::parameter_of(node)] = true;
      if (form_.is_state(ir::parameter_of(node))) add_result(ir::parameter_of(node) - 1);
    }
  }

  [[nodiscard]] bool runs() const { return std::ranges::count(is_computed_, true) > 0; }
  [[nodiscard]] bool computes(std::size_t result) const { return is_computed_[result]; }
  [[nodiscard]] bool reads(std::size_t operand) const { return is_read_[operand]; }
  [[nodiscard]] bool has(std::size_t body, ValueId id) const { return nodes_[body][id]; }

 private:
  // Whether the result is known without a step: it is empty, or it is a state's first value.
  [[nodiscard]] bool is_given(std::size_t index) const {
    const Graph& body = ir::bodies_of(control_)[0];
    const Node& output = body[body.outputs[index]];
    return output.size() == 0 || ir::length_of(control_) == 0 ||
           (index < form_.states && ir::is_parameter(output.op) &&
            ir::parameter_of(output) == 1 + index);
  }

  Node control_;
  ir::LoopForm form_;
  std::vector<bool> is_computed_;
  std::vector<bool> is_read_;
  std::vector<std::vector<bool>> nodes_;  // Of each body.
  std::vector<std::pair<std::size_t, ValueId>> open_;
};

class Pruner {
 public:
  Pruner(Graph& graph, const Node& control, const Needs& needs)
      : graph_(graph),
        old_(control),
        needs_(needs),
        form_(control.attributes.loop()),
        numbers_(control.inputs.size()) {}

  // Returns what stands for each result.
  std::vector<ValueId> add() {
    std::vector<ValueId> results(ir::result_count(old_), ir::kNoValue);
    std::copy_n(old_.inputs.begin() + 1, form_.states, results.begin());
    if (!needs_.runs()) return results;

    Node control{old_.op, old_.dtype, old_.shape, {}, choose_operands(), old_.where};
    control.inputs = operands_;
    std::vector<Graph> bodies;
    for (std::size_t number = 0; number < ir::bodies_of(old_).size(); ++number)
      bodies.push_back(pruned_body(number));
    control.attributes = control.attributes.with_bodies(ir::make_bodies(std::move(bodies)));
    const ValueId id = graph_.add(control);
    for (std::size_t index = 0, kept = 0; index < results.size(); ++index) {
      if (needs_.computes(index)) results[index] = graph_.add(ir::result_of(control, id, kept++));
    }
    return results;
  }

 private:
  [[nodiscard]] bool is_captured(std::size_t k) const {
    if (k == 0) return !is_loop(old_.op);
    return form_.is_state(k) ? !needs_.computes(k - 1) : !form_.is_slice(k);
  }

  void keep(std::size_t k) {
    numbers_[k] = operands_.size();
    operands_.push_back(old_.inputs[k]);
  }

  ir::Attributes choose_operands() {
    ir::LoopForm form{0, 0, form_.is_reversed, form_.limit};
    keep(0);
    for (std::size_t k = 1; k < form_.first_captured(); ++k) {
      if (is_captured(k) || !needs_.reads(k)) continue;
      keep(k);
      ++(form_.is_state(k) ? form.states : form.slices);
    }
    std::map<ValueId, std::size_t> captured;
    for (std::size_t k = 1; k < old_.inputs.size(); ++k) {
      if (!is_captured(k) || !needs_.reads(k) || graph_[old_.inputs[k]].op == Op::Constant)
        continue;
      const auto [known, is_new] = captured.try_emplace(old_.inputs[k], operands_.size());
      if (is_new) keep(k);
      numbers_[k] = known->second;
    }
    return is_loop(old_.op) ? ir::Attributes::of_loop(form) : ir::Attributes();
  }

  [[nodiscard]] Graph pruned_body(std::size_t number) const {
    Graph body = ir::bodies_of(old_)[number];
    std::vector<ValueId> outputs;
    for (std::size_t index = 0; index < body.outputs.size(); ++index) {
      if (index == ir::result_count(old_) || needs_.computes(index))
        outputs.push_back(body.outputs[index]);
    }
    body.outputs = std::move(outputs);
    std::map<std::size_t, ValueId> parameters;
    return rewrite(std::move(body), [&](Graph& result, Node node, ValueId id) {
      if (!needs_.has(number, id)) return ir::kNoValue;
      if (!ir::is_parameter(node.op)) return result.add(std::move(node));
      const std::size_t k = ir::parameter_of(node);
      const Node& operand = graph_[old_.inputs[k]];
      if (is_captured(k) && operand.op == Op::Constant) return result.add(operand);
      node.op = (is_captured(k) ? operand.op == Op::Scalar : k == 0) ? Op::Scalar : Op::Input;
      node.attributes = ir::Attributes::of_parameter(static_cast<std::int64_t>(numbers_[k]));
      const auto [known, is_new] = parameters.try_emplace(numbers_[k], result.size());
      return is_new ? result.add(std::move(node)) : known->second;
    });
  }

  Graph& graph_;
  const Node& old_;
  const Needs& needs_;
  ir::LoopForm form_;
  ir::Operands operands_;
  std::vector<std::size_t> numbers_;  // Of each old operand, among those.
};

}  // namespace

Graph prune_control(Graph graph, const Context& /*context*/) {
  if (std::ranges::none_of(graph.nodes, ir::has_results, &Node::op)) return graph;
  std::vector<bool> needed(graph.nodes.size());
  std::map<ValueId, Needs> needs;
  const auto needs_of = [&](ValueId id) -> Needs& {
    return needs.try_emplace(id, graph[id]).first->second;
  };
  for (const ValueId output : graph.outputs) needed[output] = true;
  for (ValueId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (is_collective(node.op) || node.op == Op::Input) needed[id] = true;
    if (!needed[id]) continue;
    if (node.op == Op::Result && is_control(graph[node.inputs[0]].op))
      needs_of(node.inputs[0]).add_result(node.attributes.index());
    if (is_control(node.op)) needs_of(id).complete();
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      if (!is_control(node.op) || needs_of(id).reads(k)) needed[node.inputs[k]] = true;
    }
  }

  std::vector<ValueId> calls(graph.nodes.size());  // Of each result.
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == Op::Result) calls[id] = graph[id].inputs[0];
  }
  std::map<ValueId, std::vector<ValueId>> results;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    if (!needed[id]) return ir::kNoValue;
    if (is_control(node.op)) {
      results[id] = Pruner(result, node, needs.at(id)).add();
      return ir::kNoValue;
    }
    if (is_factorization(node.op)) {  // It needs a buffer for each of its results.
      const ValueId call = result.add(node);
      for (std::size_t index = 0; index < ir::result_count(node); ++index)
        results[id].push_back(result.add(ir::result_of(node, call, index)));
      return ir::kNoValue;
    }
    if (node.op != Op::Result) return result.add(std::move(node));
    const ValueId value = results[calls[id]][node.attributes.index()];
    return value != ir::kNoValue ? value
                                 : Builder(result, node.where).filled(0, node.dtype, node.shape);
  });
}

}  // namespace lazuli::passes
