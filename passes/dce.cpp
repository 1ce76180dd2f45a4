// Dead code: drops what no output needs. Inputs stay, since they are the graph's signature, and
// collectives, since the other ranks wait for them. A loop keeps all of its results, since it needs
// a buffer for each.
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {

ir::Graph remove_dead_code(ir::Graph graph, const Context& /*context*/) {
  std::vector<bool> needed(graph.nodes.size());
  for (const ir::ValueId output : graph.outputs) needed[output] = true;
  for (ir::ValueId id = graph.size(); id-- > 0;) {
    if (is_collective(graph[id].op)) needed[id] = true;
    if (!needed[id]) continue;
    for (const ir::ValueId input : graph[id].inputs) needed[input] = true;
  }
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    if (graph[id].op == ir::Op::Result) needed[id] = needed[graph[id].inputs[0]];
  }
  return rewrite(std::move(graph), [&](ir::Graph& result, ir::Node node, ir::ValueId id) {
    return needed[id] || node.op == ir::Op::Input ? result.add(std::move(node)) : ir::kNoValue;
  });
}

}  // namespace lazuli::passes
