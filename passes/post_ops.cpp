// Extends each matmul or convolution along the chain of single uses that follows it, as far as the
// target allows.
//
//   %3 = matmul %0, %1
//   %4 = add %3, %2       ->   %3 = matmul %0, %1 | add %2 | gelu
//   %5 = gelu %4
#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "passes/builder.hpp"
#include "passes/domain.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/score_regions.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Boundary;
using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// Ops that every backend's epilogue computes with NaN intact.
bool is_post_op(Op op) {
  constexpr std::array kPostOps{Op::Add,  Op::Sub,  Op::Mul,  Op::Div,     Op::Neg,
                                Op::Abs,  Op::Relu, Op::Gelu, Op::Sigmoid, Op::Silu,
                                Op::Tanh, Op::Sqrt, Op::Round};
  return std::ranges::find(kPostOps, op) != kPostOps.end();
}

// One node of a chain. A reshape has no post-ops, and `y - product` has two.
struct Link {
  ValueId node = ir::kNoValue;
  std::vector<ir::PostOp> post_ops = {};
  std::optional<std::size_t> operand = std::nullopt;  // Which input of the node.
  ir::Layout layout = {};                             // The operand's, at the product's rank.
};

struct Chain {
  std::vector<Link> links;
  Boundary end = Boundary::None;
};

class ChainFinder {
 public:
  ChainFinder(const Graph& graph, const ir::Target& target)
      : graph_(graph),
        target_(target),
        uses_(ir::count_uses(graph)),
        consumer_(graph.nodes.size(), ir::kNoValue),
        taken_(graph.nodes.size()),
        is_reduced_(graph.nodes.size()) {
    for (ValueId id = 0; id < graph.size(); ++id) {
      for (const ValueId input : graph[id].inputs) consumer_[input] = id;
      if (class_of(graph[id].op) == ir::OpClass::Reduce) is_reduced_[graph[id].inputs[0]] = true;
    }
    for (const ScoreRegion& region : find_score_regions(graph, target)) {
      in_attention_.insert(region.sources.begin(), region.sources.end());
      in_attention_.insert(region.sinks.begin(), region.sinks.end());
      for (const ValueId id : region.scores) taken_[id] = true;
    }
  }

  Chain find(ValueId product) {
    // The `attention` pass takes these bare, and `products` then gives them their epilogues.
    if (in_attention_.contains(product)) return {};
    Chain chain;
    for (ValueId last = product; chain.end == Boundary::None;) {
      chain.end = extend(chain, graph_[product], last);
      last = consumer_[last];
    }
    if (is_cheaper_in_loop(graph_[product], chain)) return {{}, Boundary::CheaperInLoop};
    // Asking is slow, so try the whole chain first.
    if (chain.links.empty()) return chain;
    const Size bare = target_.cost(contraction_of(graph_, graph_[product]));
    while (!chain.links.empty() && !is_supported(graph_[product], chain, bare)) {
      chain.links.pop_back();
      chain.end = Boundary::Refused;
    }
    accumulate_in_place(graph_[product], chain, bare);
    for (const Link& link : chain.links) taken_[link.node] = true;
    return chain;
  }

 private:
  static constexpr std::size_t kMaxLinks = 16;
  static constexpr std::int64_t kLoopCost = 40;  // For an element and an op, at most.

  // As for attention's scores: a batch of shallow products, on which a post-op costs nearly as much
  // as the product does.
  [[nodiscard]] bool is_cheaper_in_loop(const Node& product, const Chain& chain) const {
    if (product.op != Op::Matmul || chain.links.empty() || !is_reduced_[chain.links.back().node])
      return false;
    const Size depth = graph_[product.inputs[0]].shape.back();
    return depth <= target_.thresholds.shallow_depth &&
           graph_[product.inputs[1]].size() > depth * product.shape.back();
  }

  // Adds the consumer of `last` to the chain, or says why not.
  Boundary extend(Chain& chain, const Node& product, ValueId last) const {
    if (uses_[last] > 1) return Boundary::SeveralUses;
    const ValueId id = consumer_[last];
    if (id == ir::kNoValue) return Boundary::Output;
    const Node& node = graph_[id];
    if (taken_[id] || (node.op != Op::Reshape && !is_post_op(node.op))) return Boundary::NoPostOp;
    if (node.size() != product.size()) return Boundary::Enlarged;
    if (chain.links.size() == kMaxLinks) return Boundary::Refused;

    Link link{id};
    if (node.op != Op::Reshape) link.post_ops.push_back({node.op, false, node.where});
    if (node.inputs.size() == 2) {
      const bool reversed = node.inputs[1] == last;
      if (reversed && node.op == Op::Div) return Boundary::NoPostOp;
      if (reversed && node.op == Op::Sub) {
        link.post_ops.back().op = Op::Neg;
        link.post_ops.push_back({Op::Add, false, node.where});
      }
      link.operand = reversed ? 0 : 1;
      const auto layout = operand_layout(product, node, node.inputs[reversed ? 0 : 1]);
      if (!layout) return Boundary::OperandLayout;
      link.layout = *layout;
    }
    chain.links.push_back(std::move(link));
    return Boundary::None;
  }

  // The operand as a row-major array that broadcasts to the product's shape, if it is one.
  [[nodiscard]] std::optional<ir::Layout> operand_layout(const Node& product, const Node& consumer,
                                                         ValueId operand) const {
    const ir::Layout stored = as_strided(graph_, operand).layout;
    Domain domain = Domain::fixed(product.shape);
    const auto index = domain.map(
        domain.origin(), {0, consumer.shape, ir::broadcast_strides(stored.shape, consumer.shape)});
    if (!index || !stored.is_row_major()) return std::nullopt;
    ir::Layout layout{stored.offset, product.shape, index->coefficients};
    for (std::size_t i = 0; i < layout.shape.size(); ++i) {
      if (layout.strides[i] == 0) layout.shape[i] = 1;
    }
    return layout;
  }

  [[nodiscard]] bool is_supported(const Node& product, const Chain& chain, Size bare) const {
    ir::Contraction problem = contraction_of(graph_, product);
    for (const Link& link : chain.links) {
      problem.post_ops.insert(problem.post_ops.end(), link.post_ops.begin(), link.post_ops.end());
      if (link.operand) problem.operands.push_back(link.layout);
    }
    // Another backend may take the chain, but lose more on the product than a loop would cost.
    const std::int64_t each = kLoopCost * (std::ssize(problem.post_ops) + 1);
    const Size fused = target_.cost(std::move(problem));
    return fused != ir::Target::kNever && (fused - bare) / each <= product.size();
  }

  // The first addend that is a temporary with no other use lends the result its buffer.
  void accumulate_in_place(const Node& product, Chain& chain, Size bare) const {
    for (Link& link : chain.links) {
      if (!link.operand || link.post_ops.back().op != Op::Add) continue;
      const ValueId addend = graph_[link.node].inputs[*link.operand];
      const ir::OpClass kind = class_of(graph_[addend].op);
      if (link.layout.shape != product.shape || uses_[addend] > 1 || kind == ir::OpClass::Source ||
          kind == ir::OpClass::View) {
        continue;
      }
      link.post_ops.back().accumulates = true;
      link.post_ops.back().accumulates = is_supported(product, chain, bare);
      return;
    }
  }

  const Graph& graph_;
  const ir::Target& target_;
  std::vector<int> uses_;
  std::vector<ValueId> consumer_;
  std::vector<bool> taken_;
  std::vector<bool> is_reduced_;
  std::set<ValueId> in_attention_;
};

}  // namespace

Graph fuse_post_ops(Graph graph, const Context& context) {
  std::vector<Chain> chains;
  // For each node of a chain: which chain, and how many of its links end with that node.
  std::unordered_map<ValueId, std::pair<std::size_t, std::size_t>> places;
  ChainFinder finder(graph, context.target);
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!is_contraction(graph[id].op)) continue;
    const Chain& chain = chains.emplace_back(finder.find(id));
    for (std::size_t i = 0; i <= chain.links.size(); ++i) {
      places[i == 0 ? id : chain.links[i - 1].node] = {chains.size() - 1, i};
    }
  }
  if (chains.empty()) return graph;

  // A product moves down to the end of its chain, where all of its operands exist.
  std::vector<Node> products(chains.size());
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    const auto place = places.find(id);
    if (place == places.end()) return result.add(std::move(node));
    const auto [number, length] = place->second;
    const Chain& chain = chains[number];
    Node& product = products[number];
    if (length == 0) {
      product = node;
    } else {
      const Link& link = chain.links[length - 1];
      product.post_ops.insert(product.post_ops.end(), link.post_ops.begin(), link.post_ops.end());
      if (link.operand) {
        product.inputs.push_back(
            Builder(result, node.where).reshape(node.inputs[*link.operand], link.layout.shape));
      }
    }
    if (length < chain.links.size()) return ir::kNoValue;
    product.boundary = chain.end;
    return Builder(result, node.where).reshape(result.add(std::move(product)), node.shape);
  });
}

}  // namespace lazuli::passes
