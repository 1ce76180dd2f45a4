// The part of frontend/api/bridge.hpp that concerns a Graph.
#include "frontend/api/bridge.hpp"

#include "frontend/graph/graph_state.hpp"
#include "frontend/lazy/record.hpp"

namespace lazuli::detail {

std::vector<NDArray> recorded(const Graph& graph, const std::vector<NDArray>& inputs,
                              Device device) {
  const DefaultDevice place(device);
  const DeferredIndexChecks deferred;
  const frontend::Tracing tracing(frontend::Tracing::Kind::Transform);
  return graph(inputs);
}

bool is_compiling() { return frontend::Tracing::is_compiling(); }

std::size_t own_bytes(const Graph& graph) {
  constexpr std::size_t kBytesPerNode = 1024;  // With its share of a plan.
  const GraphState& state = *GraphState::of(graph);
  std::size_t bytes = kBytesPerNode * graph.size();
  for (const auto& constant : state.constants) {
    if (constant.use_count() == 1) bytes += constant->bytes();
  }
  return bytes;
}

}  // namespace lazuli::detail
