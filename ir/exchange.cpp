#include "ir/exchange.hpp"

#include <utility>

namespace lazuli::ir {

Exchange exchange_of(const Graph& graph, const Node& collective, std::int64_t offset) {
  const Node& operand = graph[collective.inputs[0]];
  Exchange exchange{collective.op,   operand.dtype, operand.size(), offset, 0, 0, "",
                    collective.where};
  exchange.summary = cat(info(collective.op).name, " of ", operand.dtype);
  std::vector<Shape> shapes{operand.shape};
  if (collective.op == Op::AllReduce && !collective.attributes.empty())
    shapes = joined_shapes(collective.attributes).value_or(shapes);
  for (const Shape& shape : shapes) exchange.summary += cat(' ', shape);
  if (collective.op == Op::AllGather) exchange.ranks = collective.shape[0];
  if (collective.op == Op::BroadcastFrom) {
    exchange.root = collective.attributes[0];
    exchange.summary += cat(" from rank ", exchange.root);
  }
  return exchange;
}

std::optional<std::vector<Shape>> joined_shapes(const Dims& parts) {
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < parts.size(); i += 1 + shapes.back().size()) {
    if (parts[i] < 0 || std::cmp_greater_equal(parts[i], parts.size() - i)) return std::nullopt;
    shapes.push_back(part(parts, i + 1, i + 1 + parts[i]));
  }
  return shapes;
}

}  // namespace lazuli::ir
