// A concatenation is stored, so elementwise work on one would pass over memory twice. This cuts
// the work where the pieces meet, and joins its results instead.
//
//   concat(a, b) + y  ->  concat(a + y[:n], b + y[n:])
//
// So a stencil that is written with `roll` reads its array in place.
//
// Short rows are not cut, since each thin piece would pass over all of memory again. There each
// piece is read at its full width, which runs over into the next row or the one before, and the
// number of the column selects among them. Only the first and the last row are cut.
#include <map>
#include <set>

#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

constexpr std::size_t kMostPieces = 27;
constexpr int kMostOps = 64;
constexpr std::int64_t kFewestRows = 4, kLanes = 16;
constexpr std::size_t kMostChoices = 3;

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

  ValueId lift(std::int64_t short_row_bytes) {
    const Sizes& shape = root_.shape;
    const bool cuts_rows = columns_ > 0 && cuts_.contains(columns_);
    // Single columns are joined in registers, by one loop.
    if (cuts_rows && shape[columns_] <= ir::kMaxInterleaved) {
      for (std::int64_t end = 1; end < shape[columns_]; ++end) cuts_[columns_].insert(end);
    }
    selects_ = selects_ && cuts_rows && shape[columns_ - 1] >= kFewestRows &&
               shape[columns_] > ir::kMaxInterleaved &&
               shape[columns_] * element_bytes_ <= short_row_bytes;
    if (selects_) cuts_[columns_ - 1].insert({1, shape[columns_ - 1] - 1, shape[columns_ - 1]});
    return join(cuts_.begin(), {Sizes(shape.size(), 0), shape});
  }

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
    if (axis != columns_) return;
    element_bytes_ = std::max<std::int64_t>(element_bytes_, itemsize(node.dtype));
    selects_ = selects_ && node.inputs.size() <= kMostChoices &&
               std::ranges::all_of(node.inputs, [&](ValueId piece) {
                 return graph_[piece].shape[columns_] == 1 || is_part_of_rows(piece);
               });
  }

  // Whether it is columns of an array whose rows are as long as the result's.
  [[nodiscard]] bool is_part_of_rows(ValueId piece) const {
    const Node& node = graph_[piece];
    return node.op == Op::Slice && node.size() > 0 && graph_[node.inputs[0]].shape == root_.shape &&
           std::ranges::all_of(node.attributes.window().step,
                               [](auto step) { return step == 1; }) &&
           as_strided(graph_, node.inputs[0]).layout.is_row_major();
  }

  // Whether the box stays whole along the axis. For that it needs a row before it and one after.
  [[nodiscard]] bool selects_along(std::int64_t axis, const Box& box) const {
    const std::int64_t rows = columns_ - 1;
    return selects_ && axis == columns_ && box.start[rows] > 0 &&
           box.start[rows] + box.shape[rows] < root_.shape[rows];
  }

  ValueId join(Cuts::const_iterator cut, const Box& box) {
    if (cut == cuts_.end()) return compute(root_, box);
    const std::int64_t axis = cut->first;
    if (selects_along(axis, box)) return compute(root_, box);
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
      if (selects_along(axis, box)) return select(node, box);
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

  // Rows shorter than a vector are run as one long row, which has to compute its columns.
  [[nodiscard]] bool is_flat() const {
    return root_.shape[columns_] < kLanes && root_.size() <= INT32_MAX;
  }

  ValueId column_numbers(const Box& box, DType elements) {
    const auto iota = [&](DType dtype, const Sizes& shape) {
      return graph_.add({Op::Iota, dtype, shape, {}, {}, root_.where});
    };
    const Size width = box.shape[columns_];
    if (is_flat()) {
      return builder_.add(Op::Fmod, box.shape,
                          {iota(DType::Int32, box.shape), builder_.count(width, DType::Int32)});
    }
    // A narrower type than the elements' would give their vectors more lanes.
    return iota(itemsize(elements) == 8 ? DType::Int64 : DType::Int32, {width});
  }

  // Whole rows of a concatenation of columns.
  ValueId select(const Node& concat, const Box& box) {
    const ValueId column = column_numbers(box, concat.dtype);
    const DType index = graph_[column].dtype;
    ValueId chosen = ir::kNoValue;
    for (Size first = 0; const ValueId piece : concat.inputs) {
      const ValueId wide = widened(piece, first, box);
      if (chosen == ir::kNoValue) {
        chosen = wide;
      } else {
        const ValueId is_before = builder_.compare(Op::Lt, column, builder_.count(first, index));
        chosen = builder_.add(Op::Where, box.shape, {is_before, chosen, wide});
      }
      first += graph_[piece].shape[columns_];
    }
    return chosen;
  }

  // Rows that have the piece from column `first` on, and its neighbours in memory around it.
  ValueId widened(ValueId piece, Size first, Box box) {
    if (graph_[piece].shape[columns_] == 1 && !(is_flat() && is_part_of_rows(piece)))
      return builder_.broadcast(window(piece, box), box.shape);
    const ValueId array = graph_[piece].inputs[0];
    const Size shift = graph_[piece].attributes.window().start[columns_] - first;
    const Sizes shape = box.shape;
    const auto flatten = [&](Sizes& sizes, Size more) {
      sizes.pop_back();
      sizes.back() = sizes.back() * shape[columns_] + more;
    };
    Sizes whole = root_.shape;
    flatten(whole, 0);
    flatten(box.shape, 0);
    flatten(box.start, shift);
    return builder_.reshape(window(builder_.reshape(array, whole), box), shape);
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
  std::int64_t columns_ = std::ssize(root_.shape) - 1;  // The number of the last axis.
  Builder builder_;
  Cuts cuts_;  // For each axis, where its parts end.
  std::size_t concats_ = 0;
  bool selects_ = true;  // Instead of cutting the last axis.
  std::int64_t element_bytes_ = 0;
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
      if (Lifter lifter(result, is_inner, node); lifter.pays())
        return lifter.lift(context.target.thresholds.short_row_bytes);
    }
    const ValueId added = result.add(std::move(node));
    is_inner.resize(result.nodes.size());
    is_inner[added] = is_absorbed[id];
    return added;
  });
}

}  // namespace lazuli::passes
