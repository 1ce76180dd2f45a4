// A concatenation is stored, so elementwise work on one would pass over memory twice. This cuts
// the work where the pieces meet, and joins its results instead.
//
//   concat(a, b) + y  ->  concat(a + y[:n], b + y[n:])
//
// So a stencil that is written with `roll` reads its array in place.
#include <map>
#include <set>

#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

constexpr std::size_t kMostPieces = 27;
constexpr int kMostOps = 64;

// One expression. `is_inner` marks the values that only it uses, and that lead to a concatenation.
class Lifter {
 public:
  Lifter(Graph& graph, const std::vector<bool>& is_inner, const Node& root)
      : graph_(graph), is_inner_(is_inner), root_(root), builder_(graph, root.where) {
    survey(root);
  }

  // A cut on each of several axes gives many pieces, which must save more than one array.
  [[nodiscard]] bool pays() const {
    std::size_t pieces = 1;
    for (const auto& [axis, ends] : cuts_) pieces *= ends.size();
    return !cuts_.empty() && pieces <= kMostPieces &&
           (cuts_.size() == 1 || concats_ > cuts_.size());
  }

  ValueId lift() { return join(cuts_.begin(), {Sizes(root_.shape.size(), 0), root_.shape}); }

 private:
  using Cuts = std::map<std::int64_t, std::set<Size>>;
  struct Box {
    Sizes start;
    Sizes shape;
  };

  void survey(const Node& node) {
    if (node.op != Op::Concat) {
      for (const ValueId input : node.inputs) {
        if (is_inner_[input]) survey(graph_[input]);
      }
      return;
    }
    ++concats_;
    const std::int64_t axis = node.attributes.axis();
    for (Size end = 0; const ValueId piece : node.inputs) {
      if (graph_[piece].size() > 0) cuts_[axis].insert(end += graph_[piece].shape[axis]);
    }
  }

  ValueId join(Cuts::const_iterator cut, const Box& box) {
    if (cut == cuts_.end()) return compute(root_, box);
    const std::int64_t axis = cut->first;
    ir::Operands pieces;
    Box part = box;
    for (const Size end : cut->second) {
      part.shape[axis] = end - part.start[axis];
      pieces.push_back(join(std::next(cut), part));
      part.start[axis] = end;
    }
    return builder_.add(Op::Concat, box.shape, pieces, ir::Attributes::of_axis(axis));
  }

  ValueId compute(Node node, Box box) {
    if (node.op == Op::Concat) {
      const std::int64_t axis = node.attributes.axis();
      const ValueId* piece = node.inputs.begin();
      while (box.start[axis] >= graph_[*piece].shape[axis])
        box.start[axis] -= graph_[*piece++].shape[axis];
      return window(*piece, box);
    }
    for (ValueId& input : node.inputs)
      input = is_inner_[input] ? compute(graph_[input], box) : window(input, box);
    node.shape = box.shape;
    return graph_.add(std::move(node));
  }

  // The part of a value that broadcasts to the box.
  ValueId window(ValueId value, const Box& box) {
    const Sizes whole = builder_.shape(value);
    const std::size_t skipped = box.shape.size() - whole.size();
    Sizes shape = whole;
    Sizes start(whole.size(), 0);
    for (std::size_t i = 0; i < whole.size(); ++i) {
      if (whole[i] == 1) continue;
      shape[i] = box.shape[skipped + i];
      start[i] = box.start[skipped + i];
    }
    if (shape == whole) return value;
    return builder_.add(Op::Slice, shape, {value},
                        ir::Attributes::of_window({start, ir::Dims(whole.size(), 1)}));
  }

  Graph& graph_;
  const std::vector<bool>& is_inner_;
  const Node& root_;
  Builder builder_;
  Cuts cuts_;  // For each axis, where its parts end.
  std::size_t concats_ = 0;
};

}  // namespace

Graph lift_concats(Graph graph, const Context& context) {
  const std::vector<int> uses = ir::count_uses(graph);
  std::vector<int> ops(graph.nodes.size());  // From a value down to its concatenations.
  std::vector<bool> is_absorbed(graph.nodes.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.op == Op::Concat) ops[id] = 1;
    if (class_of(node.op) != ir::OpClass::Elementwise) continue;
    for (const ValueId input : node.inputs) {
      if (ops[input] == 0 || uses[input] > 1 || graph[input].shape != node.shape ||
          ops[id] + ops[input] >= kMostOps ||
          node.size() < context.target.thresholds.concat_elements)
        continue;
      is_absorbed[input] = true;
      ops[id] += ops[input] + 1;
    }
  }
  if (std::ranges::count(is_absorbed, true) == 0) return graph;

  std::vector<bool> is_inner;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    if (ops[id] > 1 && !is_absorbed[id]) {
      is_inner.resize(result.nodes.size());
      if (Lifter lifter(result, is_inner, node); lifter.pays()) return lifter.lift();
    }
    const ValueId added = result.add(std::move(node));
    is_inner.resize(result.nodes.size());
    is_inner[added] = is_absorbed[id];
    return added;
  });
}

}  // namespace lazuli::passes
