#include "frontend/transforms/cotangent.hpp"

#include <algorithm>

#include "frontend/transforms/rule_steps.hpp"
#include "frontend/transforms/rules.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"

namespace lazuli::frontend {
namespace {

using ir::Dims;
using ir::Op;

// The axes whose size is not 1.
Dims long_axes(const Shape& shape) {
  Dims axes;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

NDArray Cotangent::Part::added_to(const std::optional<NDArray>& so_far) const {
  const Operation operation(site.op, site.where);
  const NDArray start = so_far ? reshape(*so_far, whole) : filled(0, g, whole);
  if (!indices) {
    const ir::Window window = attributes.window();
    return with_window(start, window, so_far ? window_of(start, window, g.shape()) + g : g);
  }
  const std::int64_t axis = attributes.axis();
  if (op == Op::GatherAlong) return scatter_add(start, *indices, g, axis);
  return scatter_add(start, reshape(*indices, {-1}),
                     reshape(g, replacing(whole, axis, {indices->size()})), axis);
}

// Whether it is a slice of that slice, with at most axes of size 1 added or dropped in between.
bool Cotangent::Part::is_window_of(const Node& slice) const {
  return op == Op::Slice &&
         ir::permuted(whole, long_axes(whole)) == ir::permuted(slice.shape, long_axes(slice.shape));
}

void Cotangent::Part::move_to_operand_of(const Node& slice) {
  const Operation operation(site.op, site.where);
  const Dims from = long_axes(whole), to = long_axes(slice.shape);
  const ir::Window inner = attributes.window();
  ir::Window window = slice.attributes.window();
  Shape shape = slice.shape;
  for (std::size_t i = 0; i < from.size(); ++i) {
    std::int64_t& step = window.step[to[i]];
    shape[to[i]] = g.shape(from[i]);
    window.start[to[i]] += inner.start[from[i]] * step;
    step = shape[to[i]] == 1 ? 1 : step * inner.step[from[i]];
  }
  whole = slice.inputs[0]->shape;
  attributes = ir::Attributes::of_window(window);
  g = reshape(g, shape);
}

void Cotangent::add_use(const Application& op, std::size_t operand, const NDArray& g) {
  const Op kind = op.traced.op;
  if (kind != Op::Slice && class_of(kind) != ir::OpClass::Gather) {
    if (const std::optional<NDArray> share = rules_of(kind).pull_back(op, operand, g)) add(*share);
    return;
  }
  Part part{kind, op.x[0].shape(), op.traced.attributes, std::nullopt, g, Operation::site()};
  if (kind != Op::Slice) part.indices = op.x[1];
  if (g.size() * 4 <= op.x[0].size()) {
    parts_.push_back(std::move(part));
  } else {
    whole_ = part.added_to(whole_);
  }
}

void Cotangent::add(const NDArray& share) { whole_ = whole_ ? *whole_ + share : share; }

bool Cotangent::move_parts_through(const Node& view, Cotangent& operand) {
  const auto can_move = [&](const Part& part) {
    return view.op == Op::Reshape || (view.op == Op::Slice && part.is_window_of(view));
  };
  if (whole_ || !std::ranges::all_of(parts_, can_move)) return false;
  for (Part& part : parts_) {
    if (view.op == Op::Slice) part.move_to_operand_of(view);
    operand.parts_.push_back(std::move(part));
  }
  parts_.clear();
  return true;
}

std::optional<NDArray> Cotangent::total(const Shape& shape) const {
  std::optional<NDArray> sum = whole_;
  for (const Part& part : parts_) sum = part.added_to(sum);
  if (!sum || sum->shape() == shape) return sum;
  return reshape(*sum, shape);
}

}  // namespace lazuli::frontend
