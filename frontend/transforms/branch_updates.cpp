#include "frontend/transforms/branch_updates.hpp"

#include "frontend/lazy/capture.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;

// The parts are copied twice, so they must be small beside the whole.
constexpr std::size_t kLeastRatio = 4;

// The other operands of a link, with which it would change nothing in `base`.
NodeList idle_operands(const Node& link, const NodePtr& base) {
  if (link.op == Op::Reshape) return {};
  const NodeList given = pending_inputs(link);
  const Shape& part = given.back()->shape;
  const NodePtr whole = record_reshape(base, link.shape);
  if (link.op == Op::Update) return {record(Op::Slice, link.dtype, part, {whole}, link.attributes)};
  const NodePtr zero = Internals::node(literal(0, DType::Int64, link.device));
  const NodePtr same =
      link.op == Op::ScatterAdd
          ? record_broadcast(Internals::node(literal(-0.0, link.dtype, link.device)), part)
          : record(Op::GatherAlong, link.dtype, part, {whole, record_broadcast(zero, part)},
                   link.attributes);
  return {record_broadcast(zero, given[1]->shape), same};
}

}  // namespace

BranchUpdates::Updates BranchUpdates::find(const NodePtr& changed, const NodePtr& same,
                                           std::uint64_t start) {
  if (same->body >= start) return {};
  Updates updates{same, {}};
  std::size_t bytes = 0;
  for (NodePtr node = changed; node != same; node = first_input(*node)) {
    const bool writes =
        node->op == Op::Update || node->op == Op::Scatter || node->op == Op::ScatterAdd;
    if (node->body < start || node->marker || !(writes || node->op == Op::Reshape)) return {};
    if (writes) bytes += pending_inputs(*node).back()->bytes();
    updates.links.insert(updates.links.begin(), node);
  }
  return bytes > 0 && kLeastRatio * bytes <= same->bytes() ? updates : Updates();
}

void BranchUpdates::take_out(Arrays& one, Arrays& other, std::uint64_t start) {
  std::array<Arrays, 2> sides;
  for (std::size_t i = 0; i < one.size(); ++i) {
    const std::array given{Internals::node(one[i]), Internals::node(other[i])};
    const std::size_t busy = given[0]->body >= start ? 0 : 1;
    const Updates& updates = results_.emplace_back(find(given[busy], given[1 - busy], start));
    if (updates.links.empty()) {
      sides[0].push_back(one[i]);
      sides[1].push_back(other[i]);
    }
    for (const NodePtr& link : updates.links) {
      const NodeList own = pending_inputs(*link), idle = idle_operands(*link, updates.base);
      for (std::size_t k = 0; k < idle.size(); ++k) {
        sides[busy].push_back(Internals::wrap(own[1 + k]));
        sides[1 - busy].push_back(Internals::wrap(idle[k]));
      }
    }
  }
  one = std::move(sides[0]);
  other = std::move(sides[1]);
}

Arrays BranchUpdates::apply(const Arrays& results) const {
  Arrays meant;
  auto next = results.begin();
  for (const Updates& updates : results_) {
    if (updates.links.empty()) {
      meant.push_back(*next++);
      continue;
    }
    NodePtr value = updates.base;
    for (const NodePtr& link : updates.links) {
      NodeList inputs{value};
      while (inputs.size() < pending_inputs(*link).size())
        inputs.push_back(Internals::node(*next++));
      value = record(link->op, link->dtype, link->shape, std::move(inputs), link->attributes);
      value->where = link->where;
    }
    meant.push_back(Internals::wrap(value));
  }
  return meant;
}

}  // namespace lazuli::frontend
