#include "lazuli/linalg.hpp"

#include <algorithm>
#include <array>

#include "frontend/lazy/record.hpp"
#include "ir/shape_rules.hpp"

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
  const auto [product, fault] =
      ir::result_shape(ir::Op::Matmul, std::array<const Shape*, 2>{&a_shape, &b_shape}, {});
  if (!fault.empty()) refuse(fault);

  Shape result = ir::part(product, 0, rank - 2);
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
