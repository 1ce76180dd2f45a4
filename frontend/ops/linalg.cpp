#include "lazuli/linalg.hpp"

#include <algorithm>

#include "frontend/lazy/record.hpp"

namespace lazuli {

using namespace frontend;

NDArray matmul(const NDArray& a, const NDArray& b, SourceLocation where) {
  const Operation operation("matmul", where);
  const NodePtr left = Internals::node(a);
  const NodePtr right = Internals::node(b);
  const auto refuse = [&](const auto&... cause) {
    fail(left->shape, " @ ", right->shape, ": ", cause...);
  };
  if (left->shape.empty() || right->shape.empty())
    refuse("a 0-d array is no matrix; multiply with *");

  Shape b_shape = right->shape;
  if (b_shape.size() == 1) b_shape.push_back(1);
  const std::size_t rank = std::max(left->shape.size(), b_shape.size());
  const Shape a_shape = ir::with_rank(left->shape, rank);
  b_shape = ir::with_rank(b_shape, rank);
  if (a_shape[rank - 1] != b_shape[rank - 2]) {
    refuse("inner sizes ", a_shape[rank - 1], " and ", b_shape[rank - 2], " differ");
  }
  const std::optional<Shape> batch = ir::broadcast_shapes(
      Shape(a_shape.begin(), a_shape.end() - 2), Shape(b_shape.begin(), b_shape.end() - 2));
  if (!batch) refuse("the leading axes do not broadcast");

  Shape product = batch.value_or(Shape{});
  Shape result = product;
  product.push_back(a_shape[rank - 2]);
  product.push_back(b_shape[rank - 1]);
  if (left->shape.size() > 1) result.push_back(a_shape[rank - 2]);
  if (right->shape.size() > 1) result.push_back(b_shape[rank - 1]);

  const DType dtype = ir::promote(Operation::site(), left->dtype, right->dtype);
  const DType working = dtype == DType::Bool ? DType::Float32 : dtype;  // A count that cannot wrap.
  const NodePtr node =
      record(ir::Op::Matmul, working, product,
             {record_reshape(record_cast(record_cast(a, dtype), working), a_shape),
              record_reshape(record_cast(record_cast(b, dtype), working), b_shape)});
  return Internals::wrap(record_cast(record_reshape(node, result), dtype));
}

}  // namespace lazuli
