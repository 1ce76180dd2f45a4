#include "passes/kernel_body.hpp"

#include "passes/strided.hpp"

namespace lazuli::passes {

using ir::Node;
using ir::OpClass;
using ir::ValueId;

bool reduces_row(const ir::Graph& graph, const Node& node) {
  return class_of(node.op) == OpClass::Reduce && ir::reduced_count(graph, node) > kMaxUnrolled;
}

KernelBody::UseId KernelBody::demand(ValueId value, const Affine& index) {
  Affine current = domain_.refreshed(index);
  UseList& known = by_value_[value];
  for (const UseId id : known) {
    if (domain_.refreshed(uses_[id].index) == current) return id;
  }
  known.push_back(static_cast<UseId>(uses_.size()));
  uses_.push_back({value, std::move(current)});
  if (!is_number((*graph_)[value].op)) ++loads_;
  return known.back();
}

std::optional<KernelBody::Indices> KernelBody::reduction_indices(Domain& domain, const Node& node,
                                                                 const Affine& index) const {
  const Sizes& shape = (*graph_)[node.inputs[0]].shape;
  const Sizes strides = ir::row_major_strides(shape);
  ir::Layout kept;
  ir::Layout reduced;
  for (std::int64_t i = 0; i < std::ssize(shape); ++i) {
    ir::Layout& part = ir::contains(node.attributes.axes(), i) ? reduced : kept;
    part.shape.push_back(shape[i]);
    part.strides.push_back(strides[i]);
  }
  const Size count = ir::element_count(reduced.shape);
  const bool folds = count > kMaxUnrolled && !domain.require_rows(index, count);
  if (folds && (!may_fold_ || count > ir::kMaxFolded || domain.moves_in_fold(index)))
    return std::nullopt;
  const std::optional<Affine> first = domain.map(index, kept);
  if (!first) return std::nullopt;
  if (count > kMaxUnrolled) {
    const std::optional<Affine> along =
        domain.map(folds ? domain.in_fold(count) : domain.in_row(), reduced);
    if (!along) return std::nullopt;
    return Indices{add_scaled(domain.refreshed(*first), *along, 1)};
  }
  Indices indices(count, *first);
  for (std::int64_t i = 0; i < count; ++i) indices[i].offset += reduced.position(i);
  return indices;
}

// The position in the indices, and then in the source's buffer.
std::optional<KernelBody::Indices> KernelBody::gather_indices(Domain& domain, const Node& node,
                                                              const Affine& index) const {
  const auto [in_indices, in_source] = gather_layouts(*graph_, node);
  const std::optional<Affine> first = domain.map(index, in_indices);
  const std::optional<Affine> second = domain.map(index, in_source);
  if (!first || !second) return std::nullopt;
  return Indices{*first, *second};
}

std::optional<KernelBody::Indices> KernelBody::operand_indices(Domain& domain, const Node& node,
                                                               const Affine& index) const {
  const OpClass kind = class_of(node.op);
  if (kind == OpClass::Reduce) return reduction_indices(domain, node, index);
  if (kind == OpClass::Gather) return gather_indices(domain, node, index);
  if (!is_fusible(node.op)) return std::nullopt;
  Indices indices;
  for (const ValueId input : node.inputs) {
    const Sizes& shape = (*graph_)[input].shape;
    std::optional<Affine> mapped;
    if (kind == OpClass::View) {
      mapped = domain.map(index, ir::view_layout(node, shape));
    } else if (shape == node.shape) {
      mapped = index;
    } else if (shape.empty()) {
      mapped = Affine{};
      mapped->coefficients = Sizes(domain.rank(), 0);
    } else {
      mapped = domain.map(index, {0, node.shape, ir::broadcast_strides(shape, node.shape)});
    }
    if (!mapped) return std::nullopt;
    indices.push_back(std::move(*mapped));
  }
  return indices;
}

bool KernelBody::covers_once(Domain& domain, ValueId value) const {
  const UseList& uses = uses_of(value);
  const Affine& index = uses_[uses[0]].index;
  return uses.size() == 1 && domain.positions(index) == (*graph_)[value].size() &&
         !domain.overlaps(index) && domain.require_distinct(index);
}

bool KernelBody::can_expand(ValueId value, bool stored) const {
  Domain trial = domain_;
  if (stored && !covers_once(trial, value)) return false;
  for (const UseId id : uses_of(value)) {
    if (!operand_indices(trial, (*graph_)[value], uses_[id].index)) return false;
  }
  return true;
}

void KernelBody::expand(ValueId value, bool stored) {
  const Node& node = (*graph_)[value];
  if (stored) covers_once(domain_, value);
  for (const UseId id : uses_of(value)) {
    uses_[id].is_fold = reduces_row(*graph_, node) &&
                        !domain_.require_rows(uses_[id].index, ir::reduced_count(*graph_, node));
    const std::optional<Indices> indices = operand_indices(domain_, node, uses_[id].index);
    if (!indices) internal_error("a value does not fit the kernel that must compute it");
    detail::SmallVector<UseId, 4> operands;
    if (class_of(node.op) == OpClass::Gather) {
      operands = {demand(node.inputs[1], (*indices)[0])};
      uses_[id].source = (*indices)[1];
    } else {
      const bool unrolled = class_of(node.op) == OpClass::Reduce;
      for (std::size_t i = 0; i < indices->size(); ++i) {
        operands.push_back(demand(node.inputs[unrolled ? 0 : i], (*indices)[i]));
      }
      if (!stored) --loads_;  // A store needs an address as a load does.
    }
    uses_[id].expanded = true;
    uses_[id].operands = std::move(operands);
    if (class_of(node.op) != OpClass::View) ++ops_;
  }
}

bool KernelBody::has_room_for(ValueId value, const ir::Thresholds& limits) const {
  const Node& node = (*graph_)[value];
  // Views cost the kernel nothing, but following them must not take this pass quadratic time.
  if (class_of(node.op) == OpClass::View) {
    return node.op == ir::Op::Reshape || node.op == ir::Op::Broadcast ||
           std::ssize(uses_) < 8 * limits.kernel_ops;
  }
  std::int64_t more_loads = -1;
  if (class_of(node.op) == OpClass::Reduce && !reduces_row(*graph_, node)) {
    more_loads += ir::reduced_count(*graph_, node);
  } else {
    for (const ValueId input : node.inputs) {
      if (!is_number((*graph_)[input].op) && !by_value_.contains(input)) ++more_loads;
    }
  }
  const std::int64_t uses = std::ssize(uses_of(value));
  return ops_ + uses <= limits.kernel_ops &&
         (more_loads <= 0 || loads_ + uses * more_loads <= limits.kernel_loads);
}

}  // namespace lazuli::passes
