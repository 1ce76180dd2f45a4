// Orders the kernels so that buffers live briefly: depth first from the outputs, with each kernel
// just before its first consumer, and the longest chain of work first.
#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/topological_sort.hpp>
#include <vector>

#include "passes/passes.hpp"

namespace lazuli::passes {

ir::Graph schedule(ir::Graph graph, const Context& /*context*/) {
  const std::vector<std::vector<ir::ValueId>> roots = ir::kernel_roots(graph);
  // An edge leads to what a kernel needs. The search starts at vertex 0, which needs the outputs.
  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS> needs(roots.size() + 1);
  std::vector<int> depth(roots.size() + 1);
  const auto connect = [&](std::size_t vertex, const std::vector<ir::ValueId>& values) {
    std::vector<int> producers;
    for (const ir::ValueId value : values) {
      const ir::Node& node = graph[ir::strip_reshapes(graph, value)];
      if (node.is_stored()) producers.push_back(node.kernel + 1);
    }
    std::ranges::stable_sort(producers, std::greater(), [&](int other) { return depth[other]; });
    for (const int producer : producers) boost::add_edge(vertex, producer, needs);
    depth[vertex] = producers.empty() ? 0 : depth[producers[0]] + 1;
  };
  for (std::size_t kernel = 0; kernel < roots.size(); ++kernel) {
    connect(kernel + 1, ir::kernel_values(graph, roots[kernel]).read);
  }
  connect(0, graph.outputs);

  std::vector<std::size_t> order;
  std::vector<boost::default_color_type> colors(roots.size() + 1);
  boost::topological_sort(needs, std::back_inserter(order), boost::color_map(colors.data()));
  int next = 0;
  for (const std::size_t vertex : order) {
    if (vertex == 0 || roots[vertex - 1].empty()) continue;
    for (const ir::ValueId root : roots[vertex - 1]) graph[root].kernel = next;
    ++next;
  }
  return graph;
}

}  // namespace lazuli::passes
