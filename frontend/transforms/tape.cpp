#include "frontend/transforms/tape.hpp"

#include <algorithm>
#include <unordered_set>

#include "frontend/lazy/collectives.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "runtime/attempt.hpp"

namespace lazuli::frontend {
namespace {

template <class Visit>
void for_each_operand(const Node& node, Visit visit) {
  std::ranges::for_each(node.inputs, visit);
  if (node.marker) std::ranges::for_each(node.marker->values, visit);
}

}  // namespace

std::vector<NodePtr> recorded_since(std::uint64_t start, std::vector<NodePtr> roots) {
  std::vector<NodePtr> open = std::move(roots);
  std::unordered_set<const Node*> seen;
  std::vector<NodePtr> found;
  while (!open.empty()) {
    NodePtr node = std::move(open.back());
    open.pop_back();
    if (node->serial <= start || !seen.insert(node.get()).second) continue;
    for_each_operand(*node, [&](const NodePtr& operand) { open.push_back(operand); });
    found.push_back(std::move(node));
  }
  std::ranges::sort(found, {}, &Node::serial);
  return found;
}

Tape::Tape(const detail::ArrayFunction& function, const Forms& like, Tracing::Kind kind) {
  const runtime::Attempt attempt;
  const Tracing tracing(kind);
  const std::uint64_t start = next_serial();
  for (const NodePtr& x : nodes_of(like.plain)) {
    variables.push_back(record_parameter(ir::Op::Input, x->dtype, x->shape, x->device, 0));
    variables.back()->trace = start;  // No trace of `compile` takes it for its own argument.
  }
  const Forms returned(function(joined_forms(arrays_of(variables), like.weak)));
  results = nodes_of(returned.plain);
  weak_results = returned.weak;

  std::vector<NodePtr> roots = tracing.collectives();
  roots.insert(roots.end(), results.begin(), results.end());
  std::unordered_set<NodePtr> dependent(variables.begin(), variables.end());
  for (NodePtr& node : recorded_since(start, std::move(roots))) {
    bool depends = is_collective(node->op);
    for_each_operand(*node, [&](const NodePtr& x) { depends = depends || dependent.contains(x); });
    if (!depends) continue;
    dependent.insert(node);
    steps.push_back(std::move(node));
  }
}

const NodePtr& Substitution::operator()(const NodePtr& traced) const {
  const auto found = values_.find(traced.get());
  return found != values_.end() ? found->second : traced;
}

NodeList Substitution::operator()(const NodeList& traced) const {
  NodeList values;
  for (const NodePtr& node : traced) values.push_back((*this)(node));
  return values;
}

NodePtr Substitution::replay(const Node& step) const {
  if (const Marker* marker = step.marker.get())
    return record_marker((*this)(step.inputs[0]),
                         {marker->rule, (*this)(marker->values), marker->result});
  return issued(record(step.op, step.dtype, step.shape, (*this)(step.inputs), step.attributes));
}

NodePtr record_marker(NodePtr x, Marker marker) {
  if (!x->is_symbolic() && std::ranges::none_of(marker.values, &Node::is_symbolic)) return x;
  NodePtr node = record(ir::Op::Reshape, x->dtype, x->shape, {x});
  node->serial = next_serial();
  node->marker = std::make_unique<Marker>(std::move(marker));
  return node;
}

Arrays marked_results(const std::shared_ptr<const CustomRule>& rule, const NodeList& values) {
  Arrays results;
  for (std::size_t i = rule->argument_count; i < values.size(); ++i)
    results.push_back(Internals::wrap(record_marker(values[i], {rule, values, results.size()})));
  return results;
}

Arrays arrays_of(std::span<const NodePtr> nodes) {
  Arrays arrays;
  arrays.reserve(nodes.size());
  for (const NodePtr& node : nodes) arrays.push_back(Internals::wrap(node));
  return arrays;
}

}  // namespace lazuli::frontend
