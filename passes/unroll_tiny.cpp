// Makes generated code of a solve or a factorisation of many tiny matrices, with one matrix in each
// lane of a vector. The call and the work that only it uses become the body of a checkpoint, which
// is marked to run in registers, as a loop would be.
//
//   %2 = mul %0, %0; %3 = solve %2, %1   ->   %2 = checkpoint %0, %1 { mul; solve }; %3 = result %2
#include <map>

#include "ir/control.hpp"
#include "ir/each_size.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/scalar/scalarize.hpp"
#include "passes/scalar/tiny_matrices.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

constexpr int kMostProducers = 32;

class Wrapper {
 public:
  // It takes in up to `producers` ops, of those that are not `shared`.
  Wrapper(const Graph& graph, const std::vector<bool>& shared, int producers)
      : graph_(graph), shared_(shared), room_(producers) {}

  Node wrap(const Node& call) && {
    const ValueId id = copy(call);
    if (!is_factorization(call.op)) body_.outputs.push_back(id);
    for (std::size_t i = 0; is_factorization(call.op) && i < ir::result_count(call); ++i)
      body_.outputs.push_back(body_.add(ir::result_of(body_[id], id, i)));
    Node wrapped{Op::Checkpoint,
                 DType::Bool,
                 {0},
                 operands_,
                 ir::Attributes().with_bodies(ir::make_bodies({std::move(body_)})),
                 call.where};
    wrapped.boundary = ir::Boundary::InRegisters;
    return wrapped;
  }

 private:
  // The sizes of a body cannot vary.
  ValueId add(Node node) {
    ir::change_sizes(node, [](Size size) { return Size(std::int64_t{size}); });
    return body_.add(std::move(node));
  }

  ValueId copy(Node node) {
    for (ValueId& input : node.inputs) input = inside(input);
    return add(std::move(node));
  }

  ValueId inside(ValueId id) {
    if (const auto known = places_.find(id); known != places_.end()) return known->second;
    const Node& node = graph_[id];
    const ir::OpClass kind = class_of(node.op);
    const bool is_free =
        node.op == Op::Constant || node.op == Op::Iota || kind == ir::OpClass::View;
    const bool is_own = kind == ir::OpClass::Elementwise && !shared_[id];
    if ((is_free || is_own) && room_-- > 0) return places_[id] = copy(node);
    operands_.push_back(id);
    return places_[id] = add({node.shape.empty() ? Op::Scalar : Op::Input,
                              node.dtype,
                              node.shape,
                              {},
                              ir::Attributes::of_parameter(std::ssize(operands_) - 1)});
  }

  const Graph& graph_;
  const std::vector<bool>& shared_;
  int room_;
  Graph body_;
  ir::Operands operands_;
  std::map<ValueId, ValueId> places_;
};

}  // namespace

Graph unroll_tiny_matrices(Graph graph, const Context& context) {
  const ir::Thresholds& thresholds = context.target.thresholds;
  const auto is_worthwhile = [&](const Graph& own, const Node& node) {
    if (!is_tiny(own, node)) return false;
    const Sizes& shape = own[node.inputs[0]].shape;
    return ir::element_count(ir::part(shape, 0, shape.size() - 2)) >= thresholds.unrolled_matrices;
  };
  if (!context.target.runs_scalar_programs() ||
      std::ranges::none_of(graph.nodes, std::bind_front(is_worthwhile, std::cref(graph))))
    return graph;
  const std::vector<int> uses = ir::count_uses(graph);
  std::vector<bool> shared;
  const auto add = [&](Graph& result, Node node) {
    if (!is_worthwhile(result, node)) return result.add(std::move(node));
    for (const int producers : {kMostProducers, 0}) {
      const Node wrapped = Wrapper(result, shared, producers).wrap(node);
      if (wrapped.inputs.empty() || !scalarize(wrapped, thresholds)) continue;
      const ValueId id = result.add(wrapped);
      return is_factorization(node.op) ? id : result.add(ir::result_of(wrapped, id, 0));
    }
    return result.add(std::move(node));
  };
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    const ValueId added = add(result, std::move(node));
    shared.resize(result.nodes.size(), uses[id] > 1);
    return added;
  });
}

}  // namespace lazuli::passes
