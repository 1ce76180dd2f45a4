#include "passes/turned_scores.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "passes/score_regions.hpp"
#include "passes/sizes.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::OpClass;
using ir::ValueId;

using KeyAxes = std::map<ValueId, std::int64_t>;

// Every value that elementwise ops and transposes join to this one, and where it has that axis.
KeyAxes follow_axis(const Graph& graph, const Users& users, ValueId start,
                    std::int64_t start_axis) {
  KeyAxes axes;
  for (std::vector<std::pair<ValueId, std::int64_t>> open{{start, start_axis}}; !open.empty();) {
    const auto [id, axis] = open.back();
    open.pop_back();
    if (!axes.emplace(id, axis).second) continue;
    const Node& node = graph[id];
    if (node.op == Op::Transpose) open.emplace_back(node.inputs[0], node.attributes.axes()[axis]);
    for (const ValueId input : node.inputs) {
      if (class_of(node.op) == OpClass::Elementwise && graph[input].shape == node.shape)
        open.emplace_back(input, axis);
    }

    for (const ValueId next : users[id]) {
      const Node& user = graph[next];
      if (user.op == Op::Transpose)
        open.emplace_back(next, ir::inverse_order(user.attributes.axes())[axis]);
      if (class_of(user.op) == OpClass::Elementwise && user.shape == node.shape)
        open.emplace_back(next, axis);
    }
  }
  return axes;
}

// Turned, the operands and the result are read across their layouts. Only large scores repay that.
bool is_worth_turning(const Graph& graph, const Node& source) {
  constexpr std::int64_t kShortest = 48, kKeysForEachFeature = 4;
  const Size shorter = ir::least(source.shape.back(), source.shape[source.shape.size() - 2]);
  return shorter >=
         ir::greatest(kShortest, kKeysForEachFeature * graph[source.inputs[0]].shape.back());
}

// Whether attention's kernel could do without storing the value.
bool stays_inside(const Graph& graph, const Users& users, ValueId id) {
  return std::ranges::count(graph.outputs, id) == 0 &&
         std::ranges::all_of(users[id], [&](ValueId user) {
           const Op op = graph[user].op;
           return class_of(op) == OpClass::Elementwise || class_of(op) == OpClass::Reduce ||
                  op == Op::Transpose || op == Op::Reshape || op == Op::Matmul;
         });
}

}  // namespace

std::unordered_set<ValueId> find_turned_scores(const Graph& graph) {
  const auto sums_inner_exps = [&](const Node& node) {
    return node.op == Op::Sum && node.attributes.axes().size() == 1 &&
           graph[node.inputs[0]].op == Op::Exp &&
           node.attributes.axes()[0] + 1 < std::ssize(graph[node.inputs[0]].shape);
  };
  if (std::ranges::none_of(graph.nodes, sums_inner_exps)) return {};
  const Users users = users_of(graph);
  std::unordered_set<ValueId> seen, turned;
  for (const Node& sum : graph.nodes) {
    if (!sums_inner_exps(sum) || seen.contains(sum.inputs[0])) continue;
    bool has_sink = false, fits = true;
    std::unordered_set<ValueId> scores;  // Masks and biases keep their layouts.
    std::vector<ValueId> found;
    for (const auto& [id, axis] :
         follow_axis(graph, users, sum.inputs[0], sum.attributes.axes()[0])) {
      seen.insert(id);
      const Node& node = graph[id];
      if (node.op != Op::Matmul &&
          std::ranges::none_of(node.inputs, [&](ValueId input) { return scores.contains(input); }))
        continue;
      scores.insert(id);
      const std::int64_t from_end = std::ssize(node.shape) - axis;
      if (node.op == Op::Transpose || (node.op == Op::Matmul && from_end == 2)) found.push_back(id);

      fits = fits && stays_inside(graph, users, id) &&
             (node.op != Op::Matmul || (from_end <= 2 && is_worth_turning(graph, node)));
      has_sink = has_sink || std::ranges::any_of(users[id], [&](ValueId user) {
                   return graph[user].op == Op::Matmul;
                 });
    }
    if (has_sink && fits) turned.insert(found.begin(), found.end());
  }
  return turned;
}

}  // namespace lazuli::passes
