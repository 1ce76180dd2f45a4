#include "passes/strided.hpp"

#include "passes/domain.hpp"

namespace lazuli::passes {

Strided as_strided(const ir::Graph& graph, ir::ValueId id) {
  const Shape& shape = graph[id].shape;
  Domain domain = Domain::fixed(shape);
  Affine index = domain.origin();
  while (class_of(graph[id].op) == ir::OpClass::View && graph[id].size() > 0) {
    const ir::ValueId operand = graph[id].inputs[0];
    std::optional<Affine> inner =
        domain.map(index, ir::view_layout(graph[id], graph[operand].shape));
    if (!inner) break;
    index = std::move(*inner);
    id = operand;
  }
  return {id, {index.offset, shape, index.coefficients}};
}

ir::MatmulProblem matmul_problem(const ir::Graph& graph, const ir::Node& matmul) {
  ir::MatmulProblem problem{matmul.dtype,
                            matmul.shape,
                            as_strided(graph, matmul.inputs[0]).layout,
                            as_strided(graph, matmul.inputs[1]).layout,
                            matmul.post_ops,
                            {}};
  for (std::size_t i = 2; i < matmul.inputs.size(); ++i) {
    problem.operands.push_back(as_strided(graph, matmul.inputs[i]).layout);
  }
  return problem;
}

}  // namespace lazuli::passes
