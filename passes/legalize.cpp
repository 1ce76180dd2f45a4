// Rewrites what no backend runs into what one does.
//
//   an empty value, or a reduction or contraction over no elements  ->  a broadcast constant
//   a contraction of a narrow type                                  ->  casts around a wider one
//   an operand on strides that its kernel refuses                   ->  a copy of it first
//   a thin matmul that a loop would run faster                      ->  sum(a * b), which fuses
//   a convolution that has no kernel                                ->  windows times weights
//   a transposed convolution that upsamples                         ->  an ordinary one, dealt out
//   the indices of a scatter                                        ->  checked, and not negative
//   a number that a body reads as a buffer                          ->  a copy of it
//   a segment sum that the backend lacks                            ->  a scatter
#include <unordered_map>

#include "ir/control.hpp"
#include "passes/builder.hpp"
#include "passes/convolution_phases.hpp"
#include "passes/expand_convolution.hpp"
#include "passes/expand_segments.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::OpClass;
using ir::ValueId;

// The cost of a contraction that the target cannot run.
constexpr std::int64_t kNoKernel = ir::Target::kNever;

// Of the views that convolutions read. Their later uses read the copy too, so that a residual sum
// can be a post-op.
using Copies = std::unordered_map<ValueId, ValueId>;

class Legalizer {
 public:
  Legalizer(Graph& graph, const ir::Target& target, Copies& copies, SourceLocation where)
      : graph_(graph), target_(target), copies_(copies), builder_(graph, where) {}

  ValueId add(Node node) {
    const OpClass kind = class_of(node.op);
    if (is_leaf(node.op)) return graph_.add(std::move(node));
    for (ValueId& input : node.inputs) {
      if (const auto copy = copies_.find(input); copy != copies_.end()) input = copy->second;
    }
    if (kind == OpClass::Collective) {  // Even an empty one: another rank's may not be.
      node.inputs[0] = builder_.row_major(node.inputs[0]);
      return graph_.add(std::move(node));
    }
    if (kind == OpClass::Control) return add_control(std::move(node));
    if (is_library(node.op)) {
      for (ValueId& input : node.inputs) input = builder_.row_major(input);
      return graph_.add(std::move(node));
    }
    if (node.size() == 0 || (kind == OpClass::Contraction && graph_[node.inputs[0]].size() == 0 &&
                             node.post_ops.empty())) {
      return builder_.filled(0, node.dtype, node.shape);
    }
    if (kind == OpClass::Reduce && ir::reduced_count(graph_, node) == 0) {
      return builder_.filled(ir::identity(node.op, node.dtype), node.dtype, node.shape);
    }
    if (node.op == Op::ConvWeights) return add_weight_gradient(std::move(node));
    if (kind == OpClass::Contraction)
      return node.op == Op::Matmul ? add_matmul(std::move(node)) : add_convolution(std::move(node));
    if (kind == OpClass::Scatter) return add_scatter(std::move(node));
    if (kind == OpClass::Segments) return add_segments(std::move(node));
    if (kind == OpClass::AlongAxis) node.inputs[0] = builder_.row_major(node.inputs[0]);
    return graph_.add(std::move(node));
  }

 private:
  // What the contraction would cost, if these operands were row-major copies.
  [[nodiscard]] Size cost_after(const Node& node, bool copy_a, bool copy_b) const {
    ir::Contraction problem = contraction_of(graph_, node);
    if (copy_a) problem.a = ir::Layout::row_major(problem.a.shape);
    if (copy_b) problem.b = ir::Layout::row_major(problem.b.shape);
    return target_.cost(std::move(problem));
  }

  [[nodiscard]] Size cost_as_loop(const Node& matmul) const {
    return target_.estimate([](const ir::Target&, const ir::Work& work,
                               std::int64_t) { return ir::operation_count(work); },
                            contraction_of(graph_, matmul));
  }

  // Integers wrap the same way in a wider type, and half-precision sums round once.
  ValueId add_widened(Node node) {
    const DType narrow = node.dtype;
    node.dtype = ir::at_least_32_bits(narrow);
    for (ValueId& input : node.inputs) input = builder_.cast(input, node.dtype);
    return builder_.cast(add(std::move(node)), narrow);
  }

  // (..., M, K, 1) * (..., 1, K, N), summed over K.
  ValueId add_product_and_sum(const Node& matmul) {
    const std::size_t rank = matmul.shape.size();
    Sizes left = builder_.shape(matmul.inputs[0]);
    Sizes right = builder_.shape(matmul.inputs[1]);
    Sizes both = matmul.shape;
    left.push_back(1);
    right.push_back(right.back());
    both.push_back(both.back());
    right[rank - 1] = both[rank - 1] = std::exchange(right[rank - 2], 1);
    const ValueId product = builder_.add(
        Op::Mul, both,
        {builder_.reshape(matmul.inputs[0], left), builder_.reshape(matmul.inputs[1], right)});
    return builder_.add(Op::Sum, matmul.shape, {product},
                        ir::Attributes::of_axis(std::ssize(matmul.shape) - 1));
  }

  // Generated code converts a float16 left operand again for each tile. If a kernel of this graph
  // computes it, that kernel can store it as float32 instead. The weights stay narrow, since their
  // conversion fuses with the product.
  [[nodiscard]] bool gains_from_wide_rows(const Node& matmul) const {
    constexpr std::int64_t kManyRows = 16;
    const auto is_given = [&](ValueId id) {
      return is_leaf(graph_[as_strided(graph_, id).base].op);
    };
    return matmul.dtype == DType::Float16 && matmul.post_ops.empty() && target_.fuses_products() &&
           !is_given(matmul.inputs[0]) && is_given(matmul.inputs[1]) &&
           matmul.size() >= kManyRows * matmul.shape.back();
  }

  ValueId add_matmul(Node node) {
    if (gains_from_wide_rows(node)) return add_widened(std::move(node));
    const Size best = cost_after(node, true, true);
    if (best == kNoKernel) {
      if (itemsize(node.dtype) >= 4 || !node.post_ops.empty()) {
        Site{"matmul", node.where}.fail("this device has no ", node.dtype, " kernel for it");
      }
      return add_widened(std::move(node));
    }
    const bool is_thin = node.shape.back() == 1 || node.shape[node.shape.size() - 2] == 1;
    if (is_thin && best > cost_as_loop(node) && node.post_ops.empty() &&
        allows(ir::TypeRule::Accumulate, node.dtype) && node.shape.size() < ir::kMaxRank) {
      return add_product_and_sum(node);
    }
    if (cost_after(node, false, false) > best) {
      const bool copy_a = cost_after(node, false, true) > best;
      const bool copy_b = !copy_a || cost_after(node, true, false) > best;
      if (copy_a) node.inputs[0] = builder_.copy(node.inputs[0]);
      if (copy_b) node.inputs[1] = builder_.copy(node.inputs[1]);
    }
    return graph_.add(std::move(node));
  }

  ValueId add_convolution(Node node) {
    if (node.op == Op::ConvTranspose && node.post_ops.empty()) {
      const auto add_ordinary = [&](Node ordinary) { return add(std::move(ordinary)); };
      if (const auto dealt = add_by_phases(graph_, node, add_ordinary)) return *dealt;
    }
    const Size best = cost_after(node, true, true);
    if (best == kNoKernel) {
      if (itemsize(node.dtype) < 4) return add_widened(std::move(node));
      if (node.op == Op::ConvTranspose) return add(as_ordinary_convolution(graph_, node));
      return add_window_products(graph_, node, [&](Node matmul) { return add(std::move(matmul)); });
    }
    const ValueId given = node.inputs[0];
    node.inputs[0] = copies_[given] = builder_.row_major(given);
    if (cost_after(node, false, false) > best) node.inputs[1] = builder_.copy(node.inputs[1]);
    return graph_.add(std::move(node));
  }

  // oneDNN would skip the padding, and so miss the NaN of zero times an infinite cotangent.
  ValueId add_weight_gradient(Node node) {
    node = with_padded_input(graph_, std::move(node));
    if (cost_after(node, true, true) == kNoKernel) {
      if (itemsize(node.dtype) < 4) return add_widened(std::move(node));
      return add_weight_products(graph_, node, [&](Node matmul) { return add(std::move(matmul)); });
    }
    for (ValueId& input : node.inputs) input = builder_.row_major(input);
    return graph_.add(std::move(node));
  }

  // A loop has buffers of its own for its counter and its states.
  ValueId add_control(Node node) {
    const std::size_t first = is_loop(node.op) ? node.attributes.loop().first_slice() : 0;
    for (const Graph& body : ir::bodies_of(node)) {
      for (const Node& parameter : body.nodes) {
        if (parameter.op != Op::Input || ir::parameter_of(parameter) < first) continue;
        ValueId& operand = node.inputs[ir::parameter_of(parameter)];
        if (is_number(graph_[ir::strip_reshapes(graph_, operand)].op))
          operand = builder_.copy(operand);
      }
    }
    return graph_.add(std::move(node));
  }

  ValueId add_segments(Node node) {
    if (!target_.sums_segments() || graph_[node.inputs[0]].size() == 0) {
      const DType dtype = node.dtype;
      if (dtype == DType::Float32 && target_.has_float64())  // Or a long sum would drift.
        node.inputs[0] = builder_.cast(node.inputs[0], node.dtype = DType::Float64);
      return builder_.cast(
          add_as_scatter(graph_, node, [&](Node step) { return add(std::move(step)); }), dtype);
    }
    node.inputs[1] = builder_.row_major(node.inputs[1]);
    return graph_.add(std::move(node));
  }

  // A kernel of its own checks the indices, by looking them up in zeros. So the scatter can trust
  // them, and may overwrite its base.
  ValueId add_scatter(Node node) {
    const Sizes updates = builder_.shape(node.inputs[2]);
    if (ir::element_count(updates) == 0) return node.inputs[0];
    const auto axis = static_cast<std::size_t>(node.attributes.axis());
    // The axes before the fiber are all broadcast or none is, and so are those after it.
    const Sizes given = builder_.shape(node.inputs[1]);
    const auto side = [&](std::size_t first, std::size_t last) {
      return ir::part(ir::element_count(ir::part(given, first, last)) == 1 ? given : updates, first,
                      last);
    };
    const Sizes shape = ir::joined({side(0, axis), {updates[axis]}, side(axis + 1, given.size())});
    Sizes fibers = shape;
    fibers[axis] = node.shape[axis];

    const ValueId indices = builder_.broadcast(node.inputs[1], shape);
    const ValueId zeros =
        builder_.add(Op::GatherAlong, shape, {builder_.filled(0, DType::Int64, fibers), indices},
                     node.attributes);
    const ValueId sign =
        builder_.add(Op::Shr, shape, {indices, builder_.constant(63, DType::Int64)});
    const ValueId turn =
        builder_.add(Op::And, shape, {sign, builder_.count(fibers[axis], DType::Int64)});
    node.inputs[1] =
        builder_.add(Op::Add, shape, {builder_.add(Op::Add, shape, {indices, turn}), zeros});
    node.inputs[2] = builder_.row_major(node.inputs[2]);
    return graph_.add(std::move(node));
  }

  Graph& graph_;
  const ir::Target& target_;
  Copies& copies_;
  Builder builder_;
};

}  // namespace

Graph legalize(Graph graph, const Context& context) {
  Copies copies;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId /*id*/) {
    const SourceLocation where = node.where;
    return Legalizer(result, context.target, copies, where).add(std::move(node));
  });
}

}  // namespace lazuli::passes
