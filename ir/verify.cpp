#include "ir/verify.hpp"

#include <algorithm>

#include "ir/control.hpp"
#include "ir/exchange.hpp"
#include "ir/library.hpp"
#include "ir/shape_rules.hpp"

namespace lazuli::ir {
namespace {

using Fault = std::optional<std::string>;

DType type_of_result(TypeRule rule, DType common) {
  if (rule == TypeRule::Join) return complex_type(common);
  if (rule == TypeRule::Part) return part_type(common);
  return result_type(rule) != DType::Unknown ? result_type(rule) : common;
}

class NodeChecker {
 public:
  NodeChecker(const Graph& graph, ValueId id) : graph_(graph), id_(id), node_(graph[id]) {}

  [[nodiscard]] Fault check() const {
    if (!is_valid_shape(node_.shape)) return cat("the shape ", node_.shape, " is not valid");
    if (Fault fault = check_operands()) return fault;
    if (is_complex(node_.dtype) && !is_valid_shape(as_pairs(node_).shape))
      return "a complex array has room for one axis less, and for half as many elements";
    if (is_library(node_.op)) return check_library(graph_, node_);
    if (is_control(node_.op))
      return attributes_fit() ? check_control(graph_, node_) : "an attribute is out of range";
    if (node_.op == Op::Result) return check_result();
    if (Fault fault = check_types()) return fault;
    if (!attributes_fit())
      return cat("the attributes ", node_.attributes.words(), " do not fit",
                 node_.inputs.empty() ? "" : cat(" an operand of shape ", input(0).shape));
    if (shape_fits()) return std::nullopt;
    std::string shapes;
    for (const ValueId input : node_.inputs) shapes += cat(' ', graph_[input].shape);
    const std::optional<Shape> derived = derived_shape();
    if (can_infer_type(node_.op) && !derived)
      return cat("the shapes of its operands do not fit:", shapes);
    if (derived == node_.shape)
      return cat("a window, an index or a post-op does not fit the shapes", shapes);
    return cat("the shape ", node_.shape, " does not follow from its operands", shapes,
               derived ? cat(", which give ", *derived) : "");
  }

  // The shape that the operands give the result, if they are enough to decide it.
  [[nodiscard]] std::optional<Shape> derived_shape() const {
    if (check_operands() || !can_infer_type(node_.op)) return std::nullopt;
    if (node_.op == Op::Update) return input(0).shape;
    if (!attributes_fit()) return std::nullopt;
    detail::SmallVector<Shape, 3> plain;
    for (const ValueId operand : node_.inputs) plain.push_back(graph_[operand].shape);
    detail::SmallVector<const Shape*, 3> shapes;
    for (const Shape& shape : plain) shapes.push_back(&shape);
    RuledShape result = result_shape(node_.op, shapes, node_.attributes);
    if (!result.fault.empty()) return std::nullopt;
    return std::move(result.shape);
  }

 private:
  [[nodiscard]] const Node& input(std::size_t i) const { return graph_[node_.inputs[i]]; }

  [[nodiscard]] Fault check_operands() const {
    std::int64_t arity = info(node_.op).arity;
    if (node_.op == Op::Concat || is_control(node_.op))
      arity = std::max<std::int64_t>(std::ssize(node_.inputs), 1);
    if (is_contraction(node_.op)) {
      arity = 2 + std::ranges::count_if(node_.post_ops, &PostOp::has_operand);
    } else if (!node_.post_ops.empty()) {
      return "only a matmul or a convolution has post-ops";
    }
    if (std::ssize(node_.inputs) != arity) {
      return cat("it takes ", arity, " operands, not ", node_.inputs.size());
    }
    for (const ValueId input : node_.inputs) {
      if (input < 0 || input >= id_) return "an operand is not defined before it";
      if (has_results(graph_[input].op) != (node_.op == Op::Result))
        return "only a result reads a loop, a branch or a factorisation, and it reads nothing else";
    }
    return std::nullopt;
  }

  [[nodiscard]] Fault check_result() const {
    if (!attributes_fit() || node_.attributes.index() >= result_count(input(0)))
      return cat("its operand has ", result_count(input(0)), " results, counted from 0");
    const Node expected = result_of(input(0), 0, node_.attributes.index());
    if (node_.dtype == expected.dtype && node_.shape == expected.shape) return std::nullopt;
    return cat("that result is ", expected.dtype, ' ', expected.shape);
  }

  [[nodiscard]] Fault check_types() const {
    const TypeRule rule = info(node_.op).types;
    const bool changes_type = rule == TypeRule::Convert || rule == TypeRule::Join ||
                              rule == TypeRule::Part || result_type(rule) != DType::Unknown;
    const DType common = changes_type ? input(0).dtype : node_.dtype;
    const bool is_allowed = is_complex(common) ? takes_complex(node_.op) && rule != TypeRule::Join
                                               : allows(rule, common);
    if (!is_allowed) return cat("it cannot take ", common);
    if (rule == TypeRule::Convert) {
      if (!allows(rule, node_.dtype)) return cat("it cannot give ", node_.dtype);
    } else if (node_.dtype != type_of_result(rule, common)) {
      return cat("its result must be ", type_of_result(rule, common));
    }
    for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
      const DType expected =
          operand_type(rule, i) != DType::Unknown ? operand_type(rule, i) : common;
      if (input(i).dtype != expected) {
        return cat("operand ", i + 1, " is ", input(i).dtype, ", not ", expected);
      }
    }
    for (const PostOp& post_op : node_.post_ops) {
      const OpInfo& traits = info(post_op.op);
      const bool keeps_type = traits.types == TypeRule::Number || traits.types == TypeRule::Float;
      if (traits.op_class != OpClass::Elementwise || !keeps_type || !allows(traits.types, common) ||
          (post_op.accumulates && post_op.op != Op::Add)) {
        return cat(traits.name, " cannot be a post-op here");
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool attributes_fit() const {
    const Dims& words = node_.attributes.words();
    switch (info(node_.op).attributes) {
      case AttributeKind::None: return words.empty();
      case AttributeKind::Parts: return describe_parts(words).has_value();
      case AttributeKind::Loop:
        return words.size() == 4 && std::ranges::min(words) >= 0 && words[2] <= 1 &&
               std::max(words[0], words[1]) < std::ssize(node_.inputs);
      case AttributeKind::Index:
      case AttributeKind::Root:
      case AttributeKind::Parameter: return words.size() == 1 && words[0] >= 0;
      case AttributeKind::Value: return words.size() == 1;
      case AttributeKind::Window: return words.size() == 2 * node_.shape.size();
      case AttributeKind::Convolution: return words.size() + 8 == 4 * input(0).shape.size();
      case AttributeKind::Sliding:
        if (words.size() + 3 * input(0).shape.size() != 3 * node_.shape.size()) return false;
        break;
      case AttributeKind::Axes: break;
      case AttributeKind::Pairs:
      case AttributeKind::Fourier:
      case AttributeKind::Triangle:
      case AttributeKind::Factors: return true;  // `check_library` looks at them.
    }
    Dims axes = node_.op == Op::Unfold ? node_.attributes.sliding().axes : node_.attributes.axes();
    if (class_of(node_.op) == OpClass::View) std::ranges::sort(axes);
    const std::int64_t rank = std::ssize(input(0).shape);
    const bool in_order = std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end();
    if (!in_order || (!axes.empty() && (axes[0] < 0 || axes.back() >= rank))) return false;
    if (class_of(node_.op) == OpClass::Reduce || node_.op == Op::Unfold) return true;
    return std::ssize(axes) == (node_.op == Op::Transpose ? rank : 1);
  }

  [[nodiscard]] bool broadcasts_to_result(std::size_t i) const {
    return broadcast_shapes(input(i).shape, node_.shape) == node_.shape;
  }

  [[nodiscard]] bool window_fits(const Shape& whole, const Shape& part) const {
    if (whole.size() != part.size()) return false;
    const Window window = node_.attributes.window();
    for (std::size_t i = 0; i < part.size(); ++i) {
      const __int128_t start = window.start[i], step = window.step[i];
      const __int128_t last = start + (part[i] - 1) * step;
      const std::int64_t reach = std::max<std::int64_t>(whole[i], 1);
      if (step == 0 || step > reach || step < -reach || start < 0 || start >= reach) return false;
      if (part[i] > 0 && (last < 0 || last >= whole[i] || whole[i] == 0)) return false;
    }
    return true;
  }

  [[nodiscard]] bool windows_fit() const {
    Shape expected = input(0).shape;
    const auto [axes, steps, dilations] = node_.attributes.sliding();
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::int64_t extent = expected[axes[i]];
      const std::int64_t count = node_.shape[axes[i]];
      const std::int64_t size = node_.shape[expected.size()];
      if (std::min({steps[i], dilations[i], count, size}) < 1 ||
          std::max(steps[i], dilations[i]) > extent ||
          window_span(count, steps[i]) + window_span(size, dilations[i]) - 1 > extent) {
        return false;
      }
      expected[axes[i]] = count;
      expected.push_back(size);
    }
    return expected == node_.shape;
  }

  // Whether `shape` is that of the first operand, except along the axis.
  [[nodiscard]] bool has_same_fibers(Shape shape) const {
    if (shape.size() != input(0).shape.size()) return false;
    shape[node_.attributes.axis()] = input(0).shape[node_.attributes.axis()];
    return shape == input(0).shape;
  }

  [[nodiscard]] bool updates_fit() const {
    const Shape& indices = input(1).shape;
    const Shape& updates = input(2).shape;
    return has_same_fibers(updates) && indices.size() == updates.size() &&
           broadcast_shapes(indices, updates) == updates &&
           (input(2).size() == 0 || node_.size() > 0);
  }

  [[nodiscard]] bool post_ops_fit() const {
    const std::size_t rank = node_.shape.size();
    std::size_t operand = 2;
    int accumulating = 0;
    for (const PostOp& post_op : node_.post_ops) {
      if (!post_op.has_operand()) continue;
      if (input(operand).shape.size() != rank || !broadcasts_to_result(operand)) return false;
      if (post_op.accumulates && (input(operand).shape != node_.shape || ++accumulating > 1)) {
        return false;
      }
      ++operand;
    }
    return true;
  }

  [[nodiscard]] bool shape_fits() const {
    if (class_of(node_.op) == OpClass::Reduce &&
        node_.shape == reduced_shape(input(0).shape, node_.attributes.axes(), KeepDims::Yes)) {
      return true;
    }
    if (can_infer_type(node_.op) && derived_shape() != node_.shape) return false;
    if (node_.op == Op::ConvWeights &&
        node_.convolution().result_shape(input(0).shape, node_.shape) != input(1).shape) {
      return false;
    }
    if (is_contraction(node_.op)) return post_ops_fit();
    if (class_of(node_.op) == OpClass::Scatter) return updates_fit();
    switch (node_.op) {
      case Op::Scalar:
      case Op::Constant: return node_.shape.empty();
      case Op::Reshape: return node_.size() == input(0).size();
      case Op::Broadcast: return broadcasts_to_result(0);
      case Op::AllGather:
        return !node_.shape.empty() && node_.shape[0] > 0 &&
               part(node_.shape, 1, node_.shape.size()) == input(0).shape;
      case Op::Slice: return window_fits(input(0).shape, node_.shape);
      case Op::Unfold: return windows_fit();
      case Op::GatherAlong:
        if (!has_same_fibers(node_.shape)) return false;
        [[fallthrough]];
      case Op::Gather: return node_.size() == 0 || input(0).size() > 0;
      case Op::Argsort:
      case Op::ArgsortDescending:
        return has_same_fibers(node_.shape) && node_.size() <= input(0).size();
      case Op::Update: return window_fits(node_.shape, input(1).shape);
      default: return true;
    }
  }

  const Graph& graph_;
  ValueId id_;
  const Node& node_;
};

}  // namespace

// A kernel may only need values from itself, or from kernels that run before it.
std::optional<std::string> check_kernels(const Graph& graph) {
  std::vector<int> ready(graph.nodes.size(), kNotStored);
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    for (const ValueId input : node.inputs) ready[id] = std::max(ready[id], ready[input]);
    if (!node.is_stored()) continue;
    if (is_leaf(node.op)) return cat('%', id, " is in memory already, so no kernel stores it");
    if (node.kernel < 0 || node.kernel >= graph.size())
      return cat("the kernel number ", node.kernel, " is out of range");
    if (ready[id] > node.kernel) {
      return cat('%', id, " of kernel ", node.kernel, " needs the later kernel ", ready[id]);
    }
    ready[id] = node.kernel;
  }
  return std::nullopt;
}

bool can_infer_type(Op op) { return has_shape_rule(op) && op != Op::Cast; }

std::optional<std::string> infer_type(Graph& graph, ValueId id) {
  Node& node = graph[id];
  const TypeRule rule = info(node.op).types;
  node.dtype = type_of_result(
      rule, graph[rule == TypeRule::Select ? node.inputs.back() : node.inputs[0]].dtype);
  node.shape = NodeChecker(graph, id).derived_shape().value_or(Shape{});
  return check_node(graph, id);
}

std::optional<std::string> check_node(const Graph& graph, ValueId id) {
  return NodeChecker(graph, id).check();
}

std::optional<std::string> check_graph(const Graph& graph) {
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (Fault fault = check_node(graph, id)) {
      return cat('%', id, " = ", info(graph[id].op).name, ": ", *fault);
    }
  }
  for (const ValueId output : graph.outputs) {
    if (output < 0 || output >= graph.size()) return "an output is not defined";
    if (has_results(graph[output].op)) return "an output has no elements; return its results";
  }
  return check_kernels(graph);
}

}  // namespace lazuli::ir
