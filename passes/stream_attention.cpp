// Stores none of attention's scores. Each matmul that needs them computes them inside its kernel,
// from the queries and keys on, and matmuls that can run together share that kernel.
//
//   kernel 0 stores s = q @ k^T
//   kernel 1 stores p = softmax(s)    ->   one kernel stores o
//   kernel 2 stores o = p @ v
//
// The gradient's matmuls run later, so they get a second kernel, which computes the scores again.
#include <algorithm>
#include <map>

#include "passes/kernel_set.hpp"
#include "passes/passes.hpp"
#include "passes/plan/lower.hpp"
#include "passes/score_regions.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::ValueId;
using Values = std::vector<ValueId>;

class AttentionFuser {
 public:
  AttentionFuser(Graph& graph, const ir::Target& target)
      : graph_(graph), target_(target), kernels_(graph) {
    for (const ValueId output : graph.outputs) outputs_.insert(ir::stored_form(graph, output));
  }

  // Changes nothing unless every kernel that it touches can still run.
  void fuse(const ScoreRegion& region) {
    Values inner;
    std::ranges::merge(region.scores, region.rows, std::back_inserter(inner));
    std::map<int, Values> changed;  // The new roots of each kernel.
    std::map<ValueId, int> dropped;
    for (const ValueId id : inner) {
      if (!graph_[id].is_stored()) continue;
      changed.try_emplace(graph_[id].kernel, kernels_[graph_[id].kernel].roots);
      if (!is_needed_outside(id, inner, region)) dropped[id] = graph_[id].kernel;
    }
    for (const ValueId sink : region.sinks) changed.try_emplace(graph_[sink].kernel, Values{sink});
    for (const auto& [id, kernel] : dropped) {
      // A kernel outside that computed some of the scores would lose the values that it reads.
      for (const int reader : kernels_.readers(id))
        changed.try_emplace(reader, kernels_[reader].roots);
      std::erase(changed[kernel], id);
      graph_[id].kernel = ir::kNotStored;
    }
    if (!std::ranges::all_of(changed, [&](const auto& kernel) { return can_run(kernel.second); })) {
      for (const auto& [id, kernel] : dropped) graph_[id].kernel = kernel;
      return;
    }
    for (const auto& [id, kernel] : dropped) graph_[id].boundary = ir::Boundary::None;
    std::optional<int> group;
    for (auto& [number, roots] : changed) kernels_.install(number, roots);
    for (const auto& [number, roots] : changed) {
      if (kernels_[number].products.empty()) continue;
      group = group ? try_merge(*group, number).value_or(number) : number;
    }
  }

 private:
  bool is_needed_outside(ValueId id, const Values& inner, const ScoreRegion& region) {
    if (!std::ranges::binary_search(region.rows, id)) return false;
    const auto is_inside = [&](ValueId root) { return std::ranges::binary_search(inner, root); };
    const auto has_outer_root = [&](int kernel) {
      return !std::ranges::all_of(kernels_[kernel].roots, is_inside);
    };
    return outputs_.contains(id) || std::ranges::any_of(kernels_.readers(id), has_outer_root);
  }

  [[nodiscard]] bool can_run(const Values& roots) const {
    if (roots.empty()) return true;
    const std::optional<ir::Step> step = try_lower_step(graph_, roots, target_.thresholds);
    return step && target_.cost(step->work) != ir::Target::kNever;
  }

  std::optional<int> try_merge(int earlier, int later) {
    const std::optional<int> place = kernels_.meeting_place(earlier, later);
    Values roots = kernels_.joined_roots(earlier, later);
    if (!place || !can_run(roots)) return std::nullopt;
    kernels_.merge(earlier, later, *place, std::move(roots));
    return place;
  }

  Graph& graph_;
  const ir::Target& target_;
  KernelSet kernels_;
  std::set<ValueId> outputs_;
};

}  // namespace

Graph stream_attention(Graph graph, const Context& context) {
  const std::vector<ScoreRegion> regions = find_score_regions(graph, context.target);
  if (regions.empty()) return graph;
  AttentionFuser fuser(graph, context.target);
  for (const ScoreRegion& region : regions) fuser.fuse(region);
  return graph;
}

}  // namespace lazuli::passes
