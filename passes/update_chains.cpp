// Puts a copy after each small read of a version in a chain of updates. Where a later kernel needs
// the part, fusion stores that copy, and the version itself need not live so long.
//
//   %2 = update %1, %a         %2 = update %1, %a
//   %3 = slice %2         ->   %3 = slice %2; %4 = copy %3
//   %4 = update %2, %b         %5 = update %2, %b
#include "passes/update_chains.hpp"

#include <algorithm>

#include "ir/control.hpp"
#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

bool is_link(const Graph& graph, const Node& node) {
  return (node.op == Op::Update || class_of(node.op) == ir::OpClass::Scatter) &&
         is_small_part(graph[node.inputs.back()], node);
}

bool reads_part(const Node& node) {
  return node.op == Op::Slice || class_of(node.op) == ir::OpClass::Gather;
}

// The values that have a use other than to take a part of them.
std::vector<bool> find_used_whole(const Graph& graph) {
  std::vector<bool> is_used(graph.nodes.size());
  for (const ValueId output : graph.outputs) is_used[output] = true;
  for (ValueId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (class_of(node.op) == ir::OpClass::View && !is_used[id]) continue;
    for (std::size_t i = reads_part(node) ? 1 : 0; i < node.inputs.size(); ++i)
      is_used[node.inputs[i]] = true;
  }
  return is_used;
}

}  // namespace

std::vector<ValueId> find_overwriters(const Graph& graph) {
  std::vector<ValueId> overwriters(graph.nodes.size(), ir::kNoValue);
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!is_link(graph, graph[id])) continue;
    const ValueId base = ir::strip_reshapes(graph, graph[id].inputs[0]);
    if (is_link(graph, graph[base]) || graph[base].boundary == ir::Boundary::State)
      overwriters[base] = id;
  }
  return overwriters;
}

ValueId source_of_part(const Graph& graph, ValueId id) {
  return reads_part(graph[id]) ? as_strided(graph, graph[id].inputs[0]).base : ir::kNoValue;
}

Graph copy_overwritten_parts(Graph graph, const Context& context) {
  // The state of a loop is the version that the step before made.
  const ir::LoopForm form{context.body_states.value_or(0)};
  for (Node& node : graph.nodes) {
    if (node.op == Op::Input && form.is_state(ir::parameter_of(node)))
      node.boundary = ir::Boundary::State;
  }
  const std::vector<ValueId> overwriters = find_overwriters(graph);
  const auto is_version = [&](ValueId id) {
    return id != ir::kNoValue && overwriters[id] != ir::kNoValue;
  };
  // To hand the caller every version that it still holds would take a whole array for each.
  for (ValueId& id : graph.wanted) {
    if (id != ir::kNoValue && is_version(ir::strip_reshapes(graph, id))) id = ir::kNoValue;
  }
  if (std::ranges::count(overwriters, ir::kNoValue) == graph.size()) return graph;

  std::vector<bool> needs_copy = find_used_whole(graph);
  for (ValueId id = 0; id < graph.size(); ++id) {
    const ValueId source = source_of_part(graph, id);
    needs_copy[id] =
        needs_copy[id] && is_version(source) && is_small_part(graph[id], graph[source]);
  }
  // A graph that has been through this pass before has its copies.
  for (const Node& node : graph.nodes) {
    if (node.op == Op::Copy) needs_copy[node.inputs[0]] = false;
  }
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    Builder builder(result, node.where);
    const ValueId value = result.add(std::move(node));
    return needs_copy[id] ? builder.copy(value) : value;
  });
}

}  // namespace lazuli::passes
