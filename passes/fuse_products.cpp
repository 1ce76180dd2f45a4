// Merges a contraction with the loops before and after it, and with others that share its left
// operand or give it its input, wherever the target runs the whole more cheaply than the parts.
//
//   kernel 0 stores w = cast(bits)
//   kernel 1 stores g = x @ w
//   kernel 2 stores u = x @ v                ->   one kernel stores y
//   kernel 3 stores y = min(g, 6) * u
#include <algorithm>

#include "passes/kernel_set.hpp"
#include "passes/passes.hpp"
#include "passes/plan/lower.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::ValueId;

// In the unit of ir::Choice: an element's way to memory and back, and the start of a step.
constexpr std::int64_t kRoundTripCost = 12;
constexpr std::int64_t kLaunchCost = 20000;

class ProductFuser {
 public:
  ProductFuser(Graph& graph, const ir::Target& target)
      : graph_(graph), target_(target), kernels_(graph), costs_(kernels_.size()) {
    for (const ValueId output : graph.outputs) outputs_.insert(ir::stored_form(graph, output));
  }

  void run() {
    for (int later = 0; later < kernels_.size(); ++later) {
      for (std::optional<int> current = later; current && can_merge(*current);)
        current = merge_once(*current);
    }
  }

 private:
  [[nodiscard]] bool can_merge(int number) const {
    const KernelSet::Kernel& kernel = kernels_[number];
    return !kernel.roots.empty() && kernels_.can_move(number) &&
           (!kernel.products.empty() || is_single_loop(graph_[kernel.roots[0]]));
  }

  // Returns the number of the merged kernel.
  std::optional<int> merge_once(int later) {
    for (const int earlier : kernels_.related_kernels(later)) {
      if (!can_merge(earlier) || !may_gain(earlier, later)) continue;
      if (const std::optional<int> place = try_merge(earlier, later)) return place;
    }
    return std::nullopt;
  }

  // The values that the later kernel reads from the earlier one.
  [[nodiscard]] std::vector<ValueId> passed(int earlier, int later) const {
    std::vector<ValueId> values;
    std::ranges::set_intersection(kernels_[earlier].roots, kernels_[later].reads,
                                  std::back_inserter(values));
    return values;
  }

  // A quick test, before any lowering.
  [[nodiscard]] bool may_gain(int earlier, int later) const {
    const KernelSet::Kernel &first = kernels_[earlier], &second = kernels_[later];
    if (first.ops + second.ops > target_.thresholds.kernel_ops) return false;
    // Only the `attention` pass puts a reduction beside a product.
    if (first.products.empty() != second.products.empty())
      return !(first.products.empty() ? first : second).reduces && !passed(earlier, later).empty();
    if (first.products.empty() || first.reduces || second.reduces) return false;
    const ir::Node &one = graph_[first.products[0]], &other = graph_[second.products[0]];
    const bool may_feed =
        one.op == ir::Op::Conv && other.op == ir::Op::Conv && graph_[other.inputs[1]].shape[0] > 1;
    // Products with results of their own would only take each other's room in the cache.
    return (may_feed || (one.shape == other.shape && one.inputs[0] == other.inputs[0])) &&
           !passed(earlier, later).empty();
  }

  [[nodiscard]] std::optional<Size> cost_of(const std::vector<ValueId>& roots) const {
    const std::optional<ir::Step> step = try_lower_step(graph_, roots, target_.thresholds);
    const Size cost = step ? target_.cost(step->work) : Size(ir::Target::kNever);
    return cost != ir::Target::kNever ? std::optional(cost) : std::nullopt;
  }

  Size cost_of(int number) {
    if (!costs_[number]) costs_[number] = cost_of(kernels_[number].roots);
    return costs_[number].value_or(0);
  }

  std::optional<int> try_merge(int earlier, int later) {
    const std::optional<int> place = kernels_.meeting_place(earlier, later);
    if (!place) return std::nullopt;
    std::vector<ValueId> roots = kernels_.joined_roots(earlier, later);
    std::vector<ValueId> dropped;
    Size saved = kLaunchCost;
    for (const ValueId id : passed(earlier, later)) {
      saved += kRoundTripCost * graph_[id].size();
      if (outputs_.contains(id) || !kernels_.is_read_only_by(id, earlier, later)) continue;
      dropped.push_back(id);
      std::erase(roots, id);
    }
    for (const ValueId id : dropped) graph_[id].kernel = ir::kNotStored;
    const std::optional<Size> merged = cost_of(roots);
    for (const ValueId id : dropped) graph_[id].kernel = earlier;
    if (!merged || *merged > cost_of(earlier) + cost_of(later) + saved) return std::nullopt;

    for (const ValueId id : dropped) {
      graph_[id].kernel = ir::kNotStored;
      graph_[id].boundary = ir::Boundary::None;
    }
    kernels_.merge(earlier, later, *place, std::move(roots));
    costs_[*place] = merged;
    return place;
  }

  Graph& graph_;
  const ir::Target& target_;
  KernelSet kernels_;
  std::vector<std::optional<Size>> costs_;
  std::set<ValueId> outputs_;
};

}  // namespace

Graph fuse_products(Graph graph, const Context& context) {
  if (context.target.fuses_products() &&
      std::ranges::any_of(graph.nodes, ir::is_contraction, &ir::Node::op)) {
    ProductFuser(graph, context.target).run();
  }
  return graph;
}

}  // namespace lazuli::passes
