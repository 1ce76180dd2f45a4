// Undoes the fusion of a graph that has been through the passes before. What one machine chose may
// not suit the next, and IR text may have been edited since.
//
//   %3 = matmul %0, %1 | add %2 kernel=0   ->   %3 = matmul %0, %1; %4 = add %3, %2
#include <algorithm>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {

ir::Graph unfuse(ir::Graph graph, const Context& /*context*/) {
  bool has_post_ops = false;
  for (ir::Node& node : graph.nodes) {
    node.kernel = ir::kNotStored;
    node.boundary = ir::Boundary::None;
    has_post_ops = has_post_ops || !node.post_ops.empty();
  }
  if (!has_post_ops) return graph;
  return rewrite(std::move(graph), [](ir::Graph& result, ir::Node node, ir::ValueId /*id*/) {
    if (node.post_ops.empty()) return result.add(std::move(node));
    ir::ValueId last = result.add({node.op,
                                   node.dtype,
                                   node.shape,
                                   {node.inputs[0], node.inputs[1]},
                                   node.attributes,
                                   node.where});
    std::size_t operand = 2;
    for (const ir::PostOp& post_op : node.post_ops) {
      ir::Operands inputs{last};
      if (post_op.has_operand()) inputs.push_back(node.inputs[operand++]);
      last = result.add({post_op.op, node.dtype, node.shape, inputs, {}, post_op.where});
    }
    return last;
  });
}

}  // namespace lazuli::passes
