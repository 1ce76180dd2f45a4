#include "passes/score_regions.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "passes/kernel_body.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::OpClass;
using ir::ValueId;

// The gradient has two. More would be layers that hand their scores on, and each would compute all
// earlier ones again.
constexpr std::size_t kMaxSources = 3;

// Grows a region from one `exp`, towards both the operands and the users.
class RegionFinder {
 public:
  RegionFinder(const Graph& graph, const ir::Thresholds& limits)
      : graph_(graph), limits_(limits), users_(users_of(graph)), width_(graph.nodes.size()) {
    for (ValueId id = 0; id < graph.size(); ++id) width_[id] = width_of(graph[id]);
    for (const ValueId output : graph.outputs) users_[output].push_back(ir::kNoValue);
  }

  std::vector<ScoreRegion> run() {
    std::vector<ScoreRegion> regions;
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].op != Op::Exp || width_[id].is_row || width_[id].keys == 0 ||
          seen_.contains(id))
        continue;
      if (std::optional<ScoreRegion> region = grow(id)) regions.push_back(std::move(*region));
    }
    return regions;
  }

 private:
  // How a value follows from a source. It does not if `keys` is 0.
  struct Width {
    Size keys = 0;
    Size rows = 0;
    bool is_row = false;
  };

  [[nodiscard]] bool is_narrow(Size features) const {
    return features <= limits_.attention_features;
  }

  [[nodiscard]] Width width_of(const Node& node) const {
    if (node.size() == 0) return {};
    if (node.op == Op::Matmul) {
      const bool fits = is_floating(node.dtype) && is_narrow(graph_[node.inputs[0]].shape.back()) &&
                        node.shape.back() > kMaxUnrolled;
      return fits ? Width{node.shape.back(), node.size() / node.shape.back()} : Width{};
    }
    const OpClass kind = class_of(node.op);
    for (const ValueId input : node.inputs) {
      const auto [keys, rows, is_row] = width_[input];
      if (keys == 0) continue;
      if (kind == OpClass::Reduce) {
        const bool along_keys =
            !is_row && node.size() == rows &&
            ir::contains(node.attributes.axes(), std::ssize(graph_[input].shape) - 1);
        return along_keys ? Width{keys, rows, true} : Width{};
      }
      const bool keeps_keys_last =
          node.op == Op::Reshape || node.op == Op::Broadcast ||
          (node.op == Op::Transpose && node.attributes.axes().back() + 1 == std::ssize(node.shape));
      if (kind != OpClass::Elementwise && !keeps_keys_last) break;
      if (node.size() == rows * keys && node.shape.back() == keys) return {keys, rows};
      if (node.size() == rows && is_row) return {keys, rows, true};
    }
    return {};
  }

  [[nodiscard]] bool belongs(ValueId id, const Width& region) const {
    return width_[id].keys == region.keys && width_[id].rows == region.rows;
  }

  // Adds the matmuls that read the value. False if anything else does.
  bool add_sinks(ValueId id, ValueId user, std::set<ValueId>& sinks) const {
    if (user == ir::kNoValue) return false;
    const Node& node = graph_[user];
    if (node.op == Op::Transpose || node.op == Op::Reshape) {
      return std::ranges::all_of(users_[user],
                                 [&](ValueId next) { return add_sinks(user, next, sinks); });
    }
    if (node.op != Op::Matmul || node.inputs[0] == node.inputs[1]) return false;
    sinks.insert(user);
    const std::size_t last = node.shape.size() - 1;
    return (node.inputs[0] == id && is_narrow(node.shape[last])) ||
           (node.inputs[1] == id && is_narrow(node.shape[last - 1]));
  }

  std::optional<ScoreRegion> grow(ValueId start) {
    const Width width = width_[start];
    std::set<ValueId> members, sinks;
    bool is_closed = true;
    for (std::vector<ValueId> open{start}; !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      if (!members.insert(id).second) continue;
      seen_.insert(id);
      for (const ValueId input : graph_[id].inputs) {
        if (graph_[id].op != Op::Matmul && belongs(input, width)) open.push_back(input);
      }
      for (const ValueId user : users_[id]) {
        if (user != ir::kNoValue && graph_[user].op != Op::Matmul && belongs(user, width) &&
            !meets_sink(user, sinks)) {
          open.push_back(user);
        } else if (!width_[id].is_row) {
          is_closed = add_sinks(id, user, sinks) && is_closed;
        }
      }
    }
    ScoreRegion region{
        .sources = {}, .scores = {}, .rows = {}, .sinks = {sinks.begin(), sinks.end()}};
    for (const ValueId id : members) {
      (width_[id].is_row ? region.rows : region.scores).push_back(id);
      if (graph_[id].op == Op::Matmul) region.sources.push_back(id);
    }
    const bool fits = is_closed && !sinks.empty() && !region.rows.empty() &&
                      region.sources.size() <= kMaxSources &&
                      std::ranges::none_of(sinks, [&](ValueId id) { return members.contains(id); });
    return fits ? std::optional(std::move(region)) : std::nullopt;
  }

  // As in `(e @ v) / total`, whose shape is that of the scores if v happens to be square.
  [[nodiscard]] bool meets_sink(ValueId id, const std::set<ValueId>& sinks) const {
    return std::ranges::any_of(graph_[id].inputs, [&](ValueId in) { return sinks.contains(in); });
  }

  const Graph& graph_;
  const ir::Thresholds& limits_;
  Users users_;  // kNoValue stands for the caller.
  std::vector<Width> width_;
  std::set<ValueId> seen_;
};

}  // namespace

Users users_of(const Graph& graph) {
  Users users(graph.nodes.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    for (const ValueId input : graph[id].inputs) users[input].push_back(id);
  }
  return users;
}

std::vector<ScoreRegion> find_score_regions(const Graph& graph, const ir::Target& target) {
  const auto has = [&](Op op) { return std::ranges::count(graph.nodes, op, &Node::op) > 0; };
  if (!target.fuses_products() || !has(Op::Matmul) || !has(Op::Exp)) return {};
  return RegionFinder(graph, target.thresholds).run();
}

}  // namespace lazuli::passes
