#include "frontend/transforms/closure.hpp"

#include <algorithm>
#include <ranges>

#include "frontend/lazy/operation.hpp"
#include "frontend/lazy/record.hpp"
#include "ir/control.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;
using ir::ValueId;

// A smaller value stays in the cache, so it is as good stored as in any other form.
constexpr std::size_t kLargeBytes = std::size_t{16} << 10;

}  // namespace

// The nodes below a body's results that could be part of it, and their operands, in order.
class Closure::Walk {
 public:
  struct Entry {
    NodePtr node;
    bool is_open = false;  // Its operands are in the walk.
    NodeList inputs = {};
    std::vector<std::size_t> needs = {};  // Those, and then the values of its marker.
    bool varies = false;                  // From step to step, or it could fail.
    bool is_inside = false;
    std::size_t read_bytes = 0;  // Of the operands of the control op that it is made from.
    bool is_needed = false;
  };

  Walk(const Closure& closure, const std::vector<NodePtr>& results, std::uint64_t start, Runs runs)
      : closure_(closure), start_(start), runs_(runs) {
    for (const NodePtr& result : results) outputs.push_back(visit(result));
    for (const std::size_t output : outputs) entries[output].is_needed = true;
    for (const Entry& entry : entries | std::views::reverse) {
      if (!entry.is_needed || !entry.is_inside) continue;
      for (const std::size_t need : entry.needs) entries[need].is_needed = true;
    }
  }

  std::vector<Entry> entries;
  std::vector<std::size_t> outputs;

 private:
  // A view from outside comes in too, so that the body reads the array itself. A small slice does
  // not, since another offset would then be another body.
  [[nodiscard]] Entry opened(const NodePtr& node) const {
    Entry entry{node};
    if (closure_.parameters_.contains(node)) {
      entry.varies = true;
    } else if (node->op == Op::Constant || node->op == Op::Iota) {
      entry.is_open = true;
    } else if (node->body >= start_ || (class_of(node->op) == ir::OpClass::View && !node->marker &&
                                        (node->op != Op::Slice || node->bytes() >= kLargeBytes))) {
      entry.inputs = pending_inputs(*node);
      entry.is_open = !entry.inputs.empty();
    }
    return entry;
  }

  std::size_t visit(const NodePtr& root) {
    if (const auto found = places_.find(root.get()); found != places_.end()) return found->second;
    std::vector<Entry> stack{opened(root)};
    while (!stack.empty()) {
      Entry& entry = stack.back();
      const std::size_t next = entry.needs.size(), inputs = entry.inputs.size();
      const Marker* marker = entry.is_open ? entry.node->marker.get() : nullptr;
      if (next == inputs + (marker != nullptr ? marker->values.size() : 0)) {
        decide(entry);
        places_[entry.node.get()] = entries.size();
        entries.push_back(std::move(entry));
        stack.pop_back();
        continue;
      }
      const NodePtr need = next < inputs ? entry.inputs[next] : marker->values[next - inputs];
      if (const auto found = places_.find(need.get()); found != places_.end()) {
        entry.needs.push_back(found->second);
      } else {
        stack.push_back(opened(need));
      }
    }
    return entries.size() - 1;
  }

  // Whether the op would do harm outside a body that never runs. A loop might not end, and a
  // cotangent of 0 times an infinite derivative is NaN.
  [[nodiscard]] bool must_wait(const Node& node) const {
    if (runs_ != Runs::AnyNumberOfTimes) return runs_ == Runs::AtMostOnce;
    const bool may_be_singular =
        is_factorization(node.op) ||
        (class_of(node.op) == ir::OpClass::Elementwise && info(node.op).cost > 2);
    return is_control(node.op) || (may_be_singular && Tracing::may_differentiate(node));
  }

  // Cheap work that makes a large value of less, as dequantising does, is better fused than stored.
  void decide(Entry& entry) const {
    const Node& node = *entry.node;
    for (const std::size_t need : entry.needs) {
      entry.varies = entry.varies || entries[need].varies;
      entry.read_bytes += entries[need].read_bytes;
    }
    if (entry.is_open) {
      entry.varies = entry.varies || ir::may_fail(node.op, node.attributes) ||
                     (node.body >= start_ && must_wait(node));
      const bool is_cheap =
          class_of(node.op) == ir::OpClass::Elementwise && info(node.op).cost <= 2;
      const bool widens = node.bytes() >= std::max(kLargeBytes, 2 * entry.read_bytes) ||
                          (entry.read_bytes == 0 && node.shape.empty());
      entry.is_inside = entry.varies || entry.inputs.empty() || (is_cheap && widens) ||
                        (class_of(node.op) == ir::OpClass::View && !node.marker);
    }
    if (!entry.is_inside || entry.varies) entry.read_bytes = node.bytes();
  }

  const Closure& closure_;
  std::uint64_t start_;
  Runs runs_;
  std::unordered_map<const Node*, std::size_t> places_;
};

void Closure::add_parameter(const NodePtr& node, std::size_t operand) {
  parameters_[node] = {operand};
}

void Closure::add_slice(const NodePtr& node, NodePtr whole) {
  parameters_[node] = {0, std::move(whole)};
}

// Equal numbers are one operand, so that the work on them can be shared.
std::size_t Closure::capture(const NodePtr& node) {
  const std::size_t operand =
      node->op == Op::Scalar && !node->is_symbolic()
          ? numbers_.try_emplace({node->attributes.bits(), node->dtype}, operands.size())
                .first->second
          : captured_.try_emplace(node, operands.size()).first->second;
  if (operand == operands.size()) operands.push_back(node);
  return operand;
}

void Closure::add_body(const std::vector<NodePtr>& results, std::uint64_t start, Runs runs) {
  const Walk walk(*this, results, start, runs);
  for (const Walk::Entry& entry : walk.entries) {
    const auto slice = parameters_.find(entry.node);
    if (!entry.is_needed || slice == parameters_.end() || !slice->second.whole) continue;
    slice->second.operand = operands.size();
    operands.push_back(slice->second.whole);
    ++slices;
  }

  ir::Graph& graph = graphs_.emplace_back();
  Markers& markers = markers_.emplace_back();
  std::vector<ValueId> ids;
  std::map<std::size_t, ValueId> inputs;  // By operand.
  for (const Walk::Entry& entry : walk.entries) {
    const Node& node = *entry.node;
    ids.push_back(graph.size());
    if (!entry.is_needed) continue;
    if (!entry.is_inside) {
      const auto own = parameters_.find(entry.node);
      const std::size_t k = own != parameters_.end() ? own->second.operand : capture(entry.node);
      ids.back() = inputs.try_emplace(k, graph.size()).first->second;
      if (ids.back() == graph.size())
        graph.add({Op::Input,
                   node.dtype,
                   node.shape,
                   {},
                   ir::Attributes::of_parameter(static_cast<std::int64_t>(k))});
      continue;
    }
    ir::Operands operand_ids, marked;
    for (const std::size_t need : entry.needs)
      (operand_ids.size() < entry.inputs.size() ? operand_ids : marked).push_back(ids[need]);
    if (node.marker) markers[graph.size()] = {node.marker->rule, marked, node.marker->result};
    graph.add({node.op, node.dtype, node.shape, operand_ids, node.attributes, node.where});
  }
  for (const std::size_t output : walk.outputs) graph.outputs.push_back(ids[output]);
}

std::shared_ptr<const ir::Bodies> Closure::finish() {
  const bool has_markers = !std::ranges::all_of(markers_, &Markers::empty);
  auto bodies = ir::make_bodies(
      std::move(graphs_),
      has_markers ? std::make_shared<const std::vector<Markers>>(std::move(markers_)) : nullptr);
  if (bodies->nesting > ir::kMaxNesting)
    fail("loops and branches nest at most ", ir::kMaxNesting, " deep");
  return bodies;
}

const Markers& markers_of(const ir::Bodies& bodies, std::size_t number) {
  static const runtime::Immortal<Markers> none;
  if (!bodies.rules) return none.value;
  return (*static_cast<const std::vector<Markers>*>(bodies.rules.get()))[number];
}

}  // namespace lazuli::frontend
