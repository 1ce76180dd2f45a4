// The loop that all rewriting passes share.
#pragma once

#include <utility>
#include <vector>

#include "ir/graph.hpp"

namespace lazuli::passes {

// Builds a new graph by calling `visit(result, node, id)` for each node in order. The node's inputs
// already name values of `result`. `visit` returns the value that replaces it, or kNoValue.
template <class Visit>
ir::Graph rewrite(ir::Graph graph, Visit visit) {
  ir::Graph result{{}, std::move(graph.outputs), std::move(graph.wanted)};
  result.nodes.reserve(graph.nodes.size());
  std::vector<ir::ValueId> renamed(graph.nodes.size());
  const auto rename = [&](auto& ids) {
    for (ir::ValueId& id : ids) id = id == ir::kNoValue ? id : renamed[id];
  };
  for (ir::ValueId id = 0; id < graph.size(); ++id) {
    rename(graph[id].inputs);
    renamed[id] = visit(result, std::move(graph[id]), id);
  }
  rename(result.outputs);
  rename(result.wanted);
  return result;
}

}  // namespace lazuli::passes
