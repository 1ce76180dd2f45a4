// Orders the kernels so that buffers live briefly: depth first from the outputs, with each kernel
// just before its first consumer, and the longest chain of work first. Small results cost nothing
// to hold, so they go before that, in the order in which large values become ready for them. That
// sums each state of a loop before the next is made. Collectives keep their order.
// A kernel that could overwrite an input, or a version in a chain of updates, waits for the
// others that read it. A loop waits for its twin.
#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/topological_sort.hpp>
#include <boost/range/iterator_range_core.hpp>
#include <climits>
#include <map>
#include <numeric>
#include <vector>

#include "passes/passes.hpp"
#include "passes/twin_loops.hpp"
#include "passes/update_chains.hpp"

namespace lazuli::passes {
namespace {

// An edge leads to what a kernel needs. Kernel k is vertex k + 1, and vertex 0 needs the outputs.
using Needs = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS>;

// By vertex, whether a kernel's results are small beside those of the largest.
std::vector<bool> find_small_results(const ir::Graph& graph,
                                     const std::vector<std::vector<ir::ValueId>>& roots) {
  constexpr std::size_t kRatio = 64;
  std::vector<Size> bytes(roots.size() + 1);
  for (std::size_t kernel = 0; kernel < roots.size(); ++kernel) {
    for (const ir::ValueId root : roots[kernel]) bytes[kernel + 1] += graph[root].bytes();
  }
  const Size most = std::accumulate(bytes.begin(), bytes.end(), Size(0), ir::greatest);
  std::vector<bool> is_small;
  is_small.reserve(bytes.size());
  for (const Size own : bytes) is_small.push_back(own <= most / kRatio);
  return is_small;
}

// A link waits only for readers that need neither it nor a later link, so no cycle arises.
void postpone_links(const ir::Graph& graph, const std::vector<std::vector<ir::ValueId>>& reads,
                    Needs& needs) {
  const std::vector<ir::ValueId> overwriters = find_overwriters(graph);
  std::vector<std::size_t> last_link(reads.size() + 1);  // That a vertex is, or needs.
  for (const ir::ValueId link : overwriters) {
    if (link != ir::kNoValue) last_link[graph[link].kernel + 1] = graph[link].kernel + 1;
  }
  for (std::size_t reader = 1; reader <= reads.size(); ++reader) {
    for (const std::size_t needed : boost::make_iterator_range(adjacent_vertices(reader, needs)))
      last_link[reader] = std::max(last_link[reader], last_link[needed]);
    for (const ir::ValueId id : reads[reader - 1]) {
      if (overwriters[id] == ir::kNoValue) continue;
      const std::size_t link = graph[overwriters[id]].kernel + 1;
      if (last_link[reader] < link) boost::add_edge(link, reader, needs);
    }
  }
}

// Only loops that no kernel needs wait, and only for others than their kind, so no cycle arises.
void postpone_updates(const ir::Graph& graph, const std::vector<std::vector<ir::ValueId>>& roots,
                      const std::vector<std::vector<ir::ValueId>>& reads, Needs& needs) {
  std::vector<bool> can_wait(roots.size());
  for (std::size_t kernel = 0; kernel < roots.size(); ++kernel)
    can_wait[kernel] = !roots[kernel].empty() && is_fusible(graph[roots[kernel][0]].op);
  for (std::size_t vertex = 1; vertex <= roots.size(); ++vertex) {
    for (const std::size_t needed : boost::make_iterator_range(adjacent_vertices(vertex, needs)))
      can_wait[needed - 1] = false;
  }
  std::map<ir::ValueId, std::vector<std::size_t>> readers;
  for (std::size_t kernel = 0; kernel < roots.size(); ++kernel) {
    for (const ir::ValueId id : reads[kernel]) {
      if (!can_wait[kernel] && graph[id].op == ir::Op::Input) readers[id].push_back(kernel);
    }
  }
  for (std::size_t kernel = 0; kernel < roots.size(); ++kernel) {
    for (const ir::ValueId id : reads[kernel]) {
      const auto fits = [&](ir::ValueId root) { return graph[root].bytes() == graph[id].bytes(); };
      if (!can_wait[kernel] || std::ranges::none_of(roots[kernel], fits)) continue;
      for (const std::size_t reader : readers[id]) boost::add_edge(kernel + 1, reader + 1, needs);
    }
  }
}

void postpone_twins(const ir::Graph& graph, const std::vector<std::vector<ir::ValueId>>& roots,
                    const Needs& needs, std::vector<std::size_t>& order) {
  constexpr std::ptrdiff_t kFarthest = 8;
  const auto is_loop_kernel = [&](std::size_t vertex) {
    return vertex > 0 && !roots[vertex - 1].empty() &&
           graph[roots[vertex - 1][0]].op == ir::Op::Result;
  };
  for (auto first = order.begin(); first != order.end(); ++first) {
    if (!is_loop_kernel(*first)) continue;
    for (auto later = first + 1; later != order.end() && later - first <= kFarthest &&
                                 !boost::edge(*later, *first, needs).second;
         ++later) {
      if (!is_loop_kernel(*later) ||
          !are_twin_loops(graph, roots[*first - 1][0], roots[*later - 1][0]))
        continue;
      std::rotate(first, first + 1, later);
      first = later;
      break;
    }
  }
}

}  // namespace

ir::Graph schedule(ir::Graph graph, const Context& context) {
  const std::vector<std::vector<ir::ValueId>> roots = ir::kernel_roots(graph);
  Needs needs(roots.size() + 1);
  const std::vector<bool> is_small = find_small_results(graph, roots);
  // The longest chain that ends in a vertex, and the most large results on any such chain.
  std::vector<int> depth(roots.size() + 1), large_depth(roots.size() + 1);
  const auto connect = [&](std::size_t vertex, const std::vector<ir::ValueId>& values) {
    std::vector<int> producers;
    for (const ir::ValueId value : values) {
      const ir::Node& node = graph[ir::stored_form(graph, value)];
      if (node.is_stored()) producers.push_back(node.kernel + 1);
    }
    std::ranges::stable_sort(producers, std::greater(), [&](int other) { return depth[other]; });
    depth[vertex] = producers.empty() ? 0 : depth[producers[0]] + 1;
    std::ranges::stable_sort(
        producers, {}, [&](int other) { return is_small[other] ? large_depth[other] : INT_MAX; });
    for (const int producer : producers) {
      boost::add_edge(vertex, producer, needs);
      large_depth[vertex] = std::max(large_depth[vertex], large_depth[producer]);
    }
    if (!is_small[vertex]) ++large_depth[vertex];
  };
  std::vector<std::vector<ir::ValueId>> reads;
  std::size_t last_collective = 0;
  for (std::size_t kernel = 0; kernel < roots.size(); ++kernel) {
    if (!roots[kernel].empty() && is_collective(graph[roots[kernel][0]].op)) {
      if (last_collective > 0) boost::add_edge(kernel + 1, last_collective, needs);
      last_collective = kernel + 1;
    }
    connect(kernel + 1, reads.emplace_back(ir::kernel_values(graph, roots[kernel]).read));
  }
  connect(0, graph.outputs);
  postpone_links(graph, reads, needs);
  postpone_updates(graph, roots, reads, needs);

  std::vector<std::size_t> order;
  std::vector<boost::default_color_type> colors(roots.size() + 1);
  boost::topological_sort(needs, std::back_inserter(order), boost::color_map(colors.data()));
  if (context.target.threads > 1) postpone_twins(graph, roots, needs, order);
  int next = 0;
  for (const std::size_t vertex : order) {
    if (vertex == 0 || roots[vertex - 1].empty()) continue;
    for (const ir::ValueId root : roots[vertex - 1]) graph[root].kernel = next;
    ++next;
  }
  return graph;
}

}  // namespace lazuli::passes
