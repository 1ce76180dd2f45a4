// Lets a product read the integers of its quantised operands, where the target has a kernel for
// that.
//
//   %3 = (cast %q - cast %zero) * %scale        %q, %zero and %scale are stored, and the kernel of
//   %4 = matmul %x, (transpose %3)         ->   %4 has a copy of the ops between them and it
//
// The copies serve products alone, so no other use can cause them to be stored. This pass only
// finds where such work starts. Whether its form suits a kernel is for the target to say.
#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/plan/lower.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

constexpr std::size_t kLongestPath = 16;

// The ops from an operand down to its integers. Each has the number of the input that leads on.
struct Path {
  std::vector<std::pair<ValueId, std::size_t>> links;
  ValueId integers = ir::kNoValue;
};

bool only_moves(const Node& node) {
  return class_of(node.op) == ir::OpClass::View || node.op == Op::Copy;
}

bool is_bytes(const Node& node) { return ir::is_byte(node.dtype); }

bool widens(const Graph& graph, const Node& node) {
  return node.op == Op::Cast && itemsize(graph[node.inputs[0]].dtype) < itemsize(node.dtype);
}

bool follow(const Graph& graph, ValueId id, Path& path) {
  const Node& node = graph[id];
  const auto through = [&](std::size_t input) {
    path.links.emplace_back(id, input);
    if (path.links.size() < kLongestPath && follow(graph, node.inputs[input], path)) return true;
    path.links.pop_back();
    return false;
  };
  if (!is_bytes(node)) {
    if (node.op == Op::Mul) return through(0) || through(1);
    const bool converts = node.op == Op::Cast && is_integer(graph[node.inputs[0]].dtype);
    return (only_moves(node) || node.op == Op::Sub || converts) && through(0);
  }
  // Halves of bytes are taken out by a shift and a mask.
  const bool unpacks = node.op == Op::And ? graph[node.inputs[0]].op == Op::Shr
                                          : node.op == Op::Shr && !path.links.empty() &&
                                                graph[path.links.back().first].op == Op::And;
  if (class_of(node.op) == ir::OpClass::View || unpacks) return through(0);
  path.integers = id;
  return !is_number(node.op);
}

class Narrower {
 public:
  Narrower(Graph& graph, const ir::Target& target, std::unordered_map<ValueId, ValueId>& lefts)
      : graph_(graph), target_(target), lefts_(lefts) {}

  ValueId add(Node product) {
    Path left, right;
    if (!follow(graph_, product.inputs[1], right)) return graph_.add(std::move(product));
    if (follow(graph_, product.inputs[0], left) && try_with(product, &left, right))
      return graph_.size() - 1;
    return try_with(product, nullptr, right) ? graph_.size() - 1 : graph_.add(std::move(product));
  }

 private:
  // Leaves the graph as it was, unless the target takes the product.
  bool try_with(Node product, const Path* left, const Path& right) {
    const std::size_t before = graph_.nodes.size();
    const ValueId given = product.inputs[0];
    if (left == nullptr) {
      if (as_strided(graph_, given).layout.strides.back() != 1)
        product.inputs[0] = Builder(graph_, product.where).copy(given);
    } else {
      // Products that share an operand may become one kernel.
      product.inputs[0] =
          lefts_.contains(given) ? lefts_[given] : copy_left(*left, given, product.op);
    }
    product.inputs[1] = copy(right.links, right.integers);
    const ValueId id = graph_.add(std::move(product));
    if (!is_accepted(id)) {
      graph_.nodes.resize(before);
      return false;
    }
    if (left != nullptr) lefts_[given] = graph_[id].inputs[0];
    return true;
  }

  bool is_accepted(ValueId id) {
    std::vector<ValueId> stored = factor_sources(graph_, graph_[id]);
    std::erase_if(stored, [&](ValueId source) { return is_leaf(graph_[source].op); });
    stored.push_back(id);
    for (const ValueId each : stored) graph_[each].kernel = each == id ? 1 : 0;
    const std::optional<ir::Step> step = try_lower_step(graph_, {id}, target_.thresholds);
    for (const ValueId each : stored) graph_[each].kernel = ir::kNotStored;
    return step && target_.cost(step->work) != ir::Target::kNever;
  }

  ValueId add_inside(Node node) {
    if (node.op == Op::Copy) return node.inputs[0];
    node.boundary = ir::Boundary::InsideProduct;
    return graph_.add(std::move(node));
  }

  [[nodiscard]] bool needs_no_buffer(ValueId id, std::size_t depth = 0) const {
    const Node& node = graph_[id];
    return node.op == Op::Iota || node.op == Op::Constant ||
           (depth < 4 && class_of(node.op) == ir::OpClass::Elementwise &&
            std::ranges::all_of(
                node.inputs, [&](ValueId input) { return needs_no_buffer(input, depth + 1); }));
  }

  // Of a scale, a zero point or a shift.
  ValueId copy_parameter(ValueId id, std::size_t depth = 0) {
    Node node = graph_[id];
    if (is_leaf(node.op) || depth == kLongestPath ||
        !(only_moves(node) || widens(graph_, node) ||
          (is_integer(node.dtype) && needs_no_buffer(id))))
      return id;
    for (ValueId& input : node.inputs) input = copy_parameter(input, depth + 1);
    return add_inside(std::move(node));
  }

  ValueId copy(std::span<const std::pair<ValueId, std::size_t>> links, ValueId value) {
    for (const auto& [id, next] : links | std::views::reverse) {
      Node node = graph_[id];
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        node.inputs[i] = i == next ? value : copy_parameter(node.inputs[i]);
      value = add_inside(std::move(node));
    }
    if (class_of(graph_[value].op) != ir::OpClass::View) return value;
    // With an op on top, the factor's loop covers the view, and not all that lies below it.
    value = Builder(graph_, graph_[value].where).copy(value);
    graph_[value].boundary = ir::Boundary::InsideProduct;
    return value;
  }

  // A left operand is read in place, so its integers must lie in rows. If it has one scale and one
  // zero point, its views can come first, and a copy after them.
  ValueId copy_left(const Path& path, ValueId operand, Op product) {
    const Sizes shape = graph_[operand].shape;
    const auto has_one_parameter = [&](const std::pair<ValueId, std::size_t>& link) {
      const ir::Operands& inputs = graph_[link.first].inputs;
      return inputs.size() == 1 || graph_[inputs[1 - link.second]].size() == 1;
    };
    if (!std::ranges::all_of(path.links, has_one_parameter)) return copy(path.links, path.integers);
    ValueId value = path.integers;
    const ValueId first_view = graph_.size();
    for (const auto& [id, next] : path.links | std::views::reverse) {
      if (class_of(graph_[id].op) != ir::OpClass::View) continue;
      Node view = graph_[id];
      view.dtype = graph_[value].dtype;
      view.inputs[0] = Builder(graph_, view.where).reshape(value, graph_[view.inputs[0]].shape);
      value = graph_.add(std::move(view));
    }
    Builder builder(graph_, graph_[value].where);
    value = builder.reshape(value, shape);
    if (const auto [base, layout] = as_strided(graph_, value);
        base == path.integers &&
        (product == Op::Conv ? layout.is_row_major() : layout.strides.back() == 1)) {
      for (ValueId view = first_view; view < graph_.size(); ++view)
        graph_[view].boundary = ir::Boundary::InsideProduct;
    } else {
      value = builder.copy(value);
    }
    for (const auto& [id, next] : path.links | std::views::reverse) {
      Node node = graph_[id];
      if (only_moves(node)) continue;
      node.shape = shape;
      node.inputs[next] = value;
      if (node.inputs.size() == 2) {
        ValueId& other = node.inputs[1 - next];
        const bool has_axes = !graph_[other].shape.empty();
        other = copy_parameter(other);
        if (has_axes) other = add_inside({Op::Reshape, node.dtype, {}, {other}, {}, node.where});
      }
      value = add_inside(std::move(node));
    }
    return value;
  }

  Graph& graph_;
  const ir::Target& target_;
  std::unordered_map<ValueId, ValueId>& lefts_;
};

}  // namespace

Graph narrow_factors(Graph graph, const Context& context) {
  if (!context.target.fuses_products() || std::ranges::none_of(graph.nodes, is_bytes)) return graph;
  std::unordered_map<ValueId, ValueId> lefts;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId /*id*/) {
    if (node.op != Op::Matmul && node.op != Op::Conv) return result.add(std::move(node));
    return Narrower(result, context.target, lefts).add(std::move(node));
  });
}

}  // namespace lazuli::passes
