#include "ir/shape_rules.hpp"

#include "ir/convolution.hpp"

namespace lazuli::ir {
namespace {

using Shapes = std::span<const Shape* const>;

RuledShape refusal(const auto&... cause) { return {{}, cat(cause...)}; }

RuledShape elementwise_shape(Shapes operands) {
  RuledShape result{*operands[0]};
  for (const Shape* operand : operands.subspan(1)) {
    if (operand->empty() || *operand == result.shape) continue;
    std::optional<Shape> both = broadcast_shapes(result.shape, *operand);
    if (!both) {
      return refusal("the shapes ", result.shape, " and ", *operand,
                     " do not broadcast: counted from the last axis, sizes must be the same or 1");
    }
    result.shape = std::move(*both);
  }
  return result;
}

RuledShape gather_shape(const Shape& source, const Shape& indices, std::int64_t axis) {
  return {joined({part(source, 0, axis), indices, part(source, axis + 1, source.size())})};
}

RuledShape concat_shape(Shapes pieces, std::int64_t axis) {
  const Shape& first = *pieces[0];
  Shape shape = first;
  for (const Shape* piece : pieces.subspan(1)) {
    Shape other = *piece;
    if (other.size() == first.size()) other[axis] = first[axis];
    if (other != first)
      return refusal("the shapes ", first, " and ", *piece, " may differ only along axis ", axis);
    // Past the limit the shape is invalid whatever follows, and the sum must not overflow.
    if (shape[axis] <= kMaxElements) shape[axis] += (*piece)[axis];
  }
  return {shape};
}

RuledShape matmul_shape(Shape a, Shape b) {
  const std::size_t rank = a.size();
  if (rank < 2 || b.size() != rank) return refusal("both must have one rank, of 2 or more");
  if (a[rank - 1] != b[rank - 2])
    return refusal("inner sizes ", a[rank - 1], " and ", b[rank - 2], " differ");
  a[rank - 1] = b[rank - 2] = 1;
  const std::optional<Shape> shape = broadcast_shapes(a, b);
  return shape ? RuledShape{*shape} : refusal("the leading axes do not broadcast");
}

RuledShape convolution_shape(const Convolution& geometry, const Shape& input,
                             const Shape& weights) {
  const std::optional<Shape> shape = geometry.result_shape(input, weights);
  return shape ? RuledShape{*shape} : refusal("the weights' window does not fit the input");
}

RuledShape segments_shape(Shape terms, const Shape& offsets) {
  if (terms.empty()) return refusal("the terms need an axis to sum along");
  if (offsets.size() != 1 || offsets[0] == 0)
    return refusal("the offsets must be 1-D, and one more than the segments, not ", offsets);
  terms[0] = offsets[0] - 1;
  return {terms};
}

}  // namespace

bool has_shape_rule(Op op) {
  if (class_of(op) == OpClass::View) return op == Op::Transpose;
  return class_of(op) != OpClass::Source && !is_control(op) && !is_library(op) &&
         op != Op::Result && op != Op::ConvWeights && op != Op::AllGather &&
         info(op).types != TypeRule::Order;
}

RuledShape result_shape(Op op, Shapes operands, const Attributes& attributes) {
  const Shape& first = *operands[0];
  switch (class_of(op)) {
    case OpClass::Elementwise: return elementwise_shape(operands);
    case OpClass::View: return {permuted(first, attributes.axes())};
    case OpClass::Reduce: return {reduced_shape(first, attributes.axes(), KeepDims::No)};
    case OpClass::Gather:
      return op == Op::Gather ? gather_shape(first, *operands[1], attributes.axis())
                              : RuledShape{*operands[1]};
    case OpClass::Assemble:
      return op == Op::Concat ? concat_shape(operands, attributes.axis()) : RuledShape{first};
    case OpClass::Contraction:
      return op == Op::Matmul
                 ? matmul_shape(first, *operands[1])
                 : convolution_shape(Convolution::of(op, attributes), first, *operands[1]);
    case OpClass::Segments: return segments_shape(first, *operands[1]);
    case OpClass::AlongAxis:
    case OpClass::Scatter:
    case OpClass::Collective: return {first};
    case OpClass::Source:
    case OpClass::Library:  // See library.hpp.
    case OpClass::Factorization:
    case OpClass::Control:
    case OpClass::Result: break;
  }
  internal_error(cat(info(op).name, " has no shape rule"));
}

}  // namespace lazuli::ir
