#include "lazuli/manipulation.hpp"

#include <algorithm>

#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/weak.hpp"

namespace lazuli {

using namespace frontend;
using ir::Op;

namespace {

NDArray permute(const NDArray& x, const ir::Dims& order) {
  return on_each_form(x, [&](const NodePtr& node) {
    return record_by_rule(Op::Transpose, node->dtype, {node}, ir::Attributes::of_axes(order));
  });
}

NDArray with_shape(const NDArray& x, const Shape& shape) {
  return on_each_form(x, [&](const NodePtr& node) { return record_reshape(node, shape); });
}

}  // namespace

NDArray reshape(const NDArray& x, const Shape& shape, SourceLocation where) {
  const Operation operation("reshape", where);
  const NodePtr node = Internals::node(x);
  const std::int64_t count = ir::element_count(node->shape);
  if (std::ranges::count(shape, -1) > 1) fail("only one size of ", shape, " may be -1");
  Shape result = shape;
  std::int64_t* unknown = std::ranges::find(result, -1);
  if (unknown != result.end()) *unknown = 1;
  check_shape(result);
  if (unknown != result.end()) {
    if (ir::element_count(result) == 0) fail("the -1 in ", shape, " could be any size");
    *unknown = count / ir::element_count(result);
  }
  if (ir::element_count(result) != count) {
    fail(node->shape, " has ", count, " elements, which do not fill the shape ", shape);
  }
  return with_shape(x, result);
}

NDArray transpose(const NDArray& x, const Axes& order, SourceLocation where) {
  const Operation operation("transpose", where);
  const NodePtr node = Internals::node(x);
  ir::Dims axes = normalize_axes(order, node->shape.size(), node->shape);
  if (order.is_all()) std::ranges::reverse(axes);
  if (axes.size() != node->shape.size()) {
    fail("the order ", order.list(), " must name each axis of the shape ", node->shape, " once");
  }
  return permute(x, axes);
}

NDArray swapaxes(const NDArray& x, Axis a, Axis b, SourceLocation where) {
  const Operation operation("swapaxes", where);
  const NodePtr node = Internals::node(x);
  const std::size_t rank = node->shape.size();
  ir::Dims order = normalize_axes(all_axes, rank, node->shape);
  std::swap(order[normalize_axis(a.value, rank, node->shape)],
            order[normalize_axis(b.value, rank, node->shape)]);
  return permute(x, order);
}

NDArray matrix_transpose(const NDArray& x, SourceLocation where) {
  const Operation operation("matrix_transpose", where);
  check_matrices(x.shape());
  return swapaxes(x, -1, -2);
}

NDArray moveaxis(const NDArray& x, const Axes& from, const Axes& to, SourceLocation where) {
  const Operation operation("moveaxis", where);
  const ir::Dims moved = normalize_axes(from, x.ndim(), x.shape()),
                 places = normalize_axes(to, x.ndim(), x.shape());
  if (moved.size() != places.size())
    fail(moved.size(), " axes cannot move to ", places.size(), " positions");
  const ir::Dims others = ir::reduced_shape(ir::counting(0, x.ndim()), moved, KeepDims::No);
  ir::Dims order;
  for (const std::int64_t* next = others.begin(); std::ssize(order) < x.ndim();) {
    const std::int64_t* found = std::ranges::find(places, std::ssize(order));
    order.push_back(found != places.end() ? moved[found - places.begin()] : *next++);
  }
  return permute(x, order);
}

NDArray expand_dims(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("expand_dims", where);
  if (axes.is_all()) fail("it needs the positions of the new axes, not all_axes");
  const NodePtr node = Internals::node(x);
  const std::size_t rank = node->shape.size() + axes.list().size();
  const ir::Dims added = normalize_axes(axes, rank, node->shape);
  Shape shape;
  for (const std::int64_t* old = node->shape.begin(); shape.size() < rank;) {
    shape.push_back(ir::contains(added, std::ssize(shape)) ? 1 : *old++);
  }
  return with_shape(x, shape);
}

NDArray squeeze(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("squeeze", where);
  const NodePtr node = Internals::node(x);
  ir::Dims dropped;
  for (const std::int64_t axis : normalize_axes(axes, node->shape.size(), node->shape)) {
    if (node->shape[axis] == 1) {
      dropped.push_back(axis);
    } else if (!axes.is_all()) {
      fail("axis ", axis, " of the shape ", node->shape, " does not have size 1");
    }
  }
  return with_shape(x, ir::reduced_shape(node->shape, dropped, KeepDims::No));
}

NDArray broadcast_to(const NDArray& x, const Shape& shape, SourceLocation where) {
  const Operation operation("broadcast_to", where);
  return on_each_form(x, [&](const NodePtr& node) { return record_broadcast(node, shape); });
}

std::vector<NDArray> broadcast_arrays(const std::vector<NDArray>& arrays, SourceLocation where) {
  const Operation operation("broadcast_arrays", where);
  Shape shape;
  for (const NDArray& x : arrays) shape = common_shape(shape, x.shape());
  std::vector<NDArray> all;
  for (const NDArray& x : arrays) all.push_back(broadcast_to(x, shape));
  return all;
}

namespace {

// Thousands of small arrays would make a plan too large to keep. Once they are evaluated, groups of
// them share a small one.
constexpr std::size_t kGroup = 256, kFewestGroups = 4, kLargestPiece = 4096;

bool is_long_history(const NodeList& pieces) {
  return pieces.size() > kFewestGroups * kGroup && Tracing::current() == kNoTrace &&
         std::ranges::all_of(pieces, [&](const NodePtr& piece) {
           return !piece->is_symbolic() && piece->shape == pieces[0]->shape &&
                  piece->bytes() <= kLargestPiece;
         });
}

NodeList joined_in_groups(const NodeList& pieces, const ir::Attributes& along) {
  for (const NodePtr& piece : pieces) evaluate(std::span(&piece, 1));
  NodeList groups;
  for (std::size_t first = 0; first < pieces.size(); first += kGroup) {
    const NodeList some(pieces.begin() + first,
                        pieces.begin() + std::min(first + kGroup, pieces.size()));
    groups.push_back(record_by_rule(Op::Concat, pieces[0]->dtype, some, along));
    evaluate(std::span(&groups.back(), 1));
  }
  return groups;
}

}  // namespace

NDArray concatenate(const std::vector<NDArray>& arrays, Axis axis, SourceLocation where) {
  const Operation operation("concatenate", where);
  if (arrays.empty()) fail("it needs at least one array");
  const auto along = ir::Attributes::of_axis(normalize_axis(axis, arrays[0]));
  DType dtype = arrays[0].dtype();
  for (const NDArray& array : arrays) dtype = ir::promote(Operation::site(), dtype, array.dtype());
  NodeList inputs;
  for (const NDArray& array : arrays) inputs.push_back(record_cast(array, dtype));
  if (is_long_history(inputs)) inputs = joined_in_groups(inputs, along);
  return Internals::wrap(record_by_rule(Op::Concat, dtype, std::move(inputs), along));
}

}  // namespace lazuli
