// Products and norms. factorizations.cpp has the rest of linalg.
#include "lazuli/linalg.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "frontend/lazy/record.hpp"
#include "frontend/ops/complex.hpp"
#include "frontend/ops/compose.hpp"
#include "ir/shape_rules.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/reductions.hpp"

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

NDArray tensordot(const NDArray& a, const NDArray& b, std::int64_t count, SourceLocation where) {
  const Operation operation("tensordot", where);
  if (count < 0 || count > std::min(a.ndim(), b.ndim()))
    fail("the shapes ", a.shape(), " and ", b.shape(), " do not both have ", count, " axes");
  return tensordot(a, b, ir::counting(a.ndim() - count, a.ndim()), ir::counting(0, count));
}

NDArray tensordot(const NDArray& a, const NDArray& b, const Axes& a_axes, const Axes& b_axes,
                  SourceLocation where) {
  const Operation operation("tensordot", where);
  const Shape left = ir::permuted(a.shape(), normalize_axes(a_axes, a.ndim(), a.shape()));
  const Shape right = ir::permuted(b.shape(), normalize_axes(b_axes, b.ndim(), b.shape()));
  if (left != right)
    fail("the summed axes have the sizes ", left, " and ", right, ", which differ");
  const Shape rows = shape_after(a, a_axes, KeepDims::No),
              columns = shape_after(b, b_axes, KeepDims::No);
  const auto matrix = [&](const NDArray& x, const Axes& axes, const Shape& kept) {
    return reshape(as_rows(x, axes), {ir::element_count(kept), ir::element_count(left)});
  };
  return reshape(matmul(matrix(a, a_axes, rows), transpose(matrix(b, b_axes, columns))),
                 ir::joined({rows, columns}));
}

NDArray vecdot(const NDArray& a, const NDArray& b, Axis axis, SourceLocation where) {
  const Operation operation("vecdot", where);
  if (a.shape(axis) != b.shape(axis))
    fail("the vectors have the lengths ", a.shape(axis), " and ", b.shape(axis), ", which differ");
  const DType dtype = ir::promote(Operation::site(), a.dtype(), b.dtype());
  const auto along_last = [&](const NDArray& x) {
    return moveaxis(ir::is_half(dtype) ? widened(x, dtype) : x, axis, -1);
  };
  return sum(conj(along_last(a)) * along_last(b), -1).astype(dtype);
}

namespace linalg {

NDArray outer(const NDArray& a, const NDArray& b, SourceLocation where) {
  const Operation operation("outer", where);
  if (a.ndim() != 1 || b.ndim() != 1)
    fail("it takes 1-D arrays, not the shapes ", a.shape(), " and ", b.shape());
  return expand_dims(a, 1) * b;
}

NDArray cross(const NDArray& a, const NDArray& b, Axis axis, SourceLocation where) {
  const Operation operation("cross", where);
  if (a.shape(axis) != 3 || b.shape(axis) != 3)
    fail("the vectors must have 3 elements, not ", a.shape(axis), " and ", b.shape(axis));
  const std::vector<NDArray> x = unstack(a, axis), y = unstack(b, axis);
  return stack({x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]},
               axis);
}

NDArray trace(const NDArray& a, std::int64_t offset, SourceLocation where) {
  const Operation operation("trace", where);
  return sum(diagonal(a, offset), -1);
}

NDArray vector_norm(const NDArray& x, const Axes& axes, KeepDims keep, double order,
                    SourceLocation where) {
  const Operation operation("vector_norm", where);
  const NDArray wide = as_wide_float(x), sizes = abs(wide);
  const auto norm = [&] {
    if (order == 2) return sqrt(sum(squared_magnitude(wide), axes, keep));
    if (order == 0) return count_nonzero(wide, axes, keep);
    if (order == 1 || (order == HUGE_VAL && x.size() == 0)) return sum(sizes, axes, keep);
    if (std::isinf(order)) return order > 0 ? max(sizes, axes, keep) : min(sizes, axes, keep);
    return power(sum(power(sizes, order), axes, keep), 1 / order);
  };
  return norm().astype(ir::part_type(float_type(x.dtype())));
}

NDArray matrix_norm(const NDArray& a, MatrixNorm order, KeepDims keep, SourceLocation where) {
  const Operation operation("matrix_norm", where);
  using enum MatrixNorm;
  check_matrices(a.shape());
  if (order == Frobenius) return vector_norm(a, {-2, -1}, keep);
  const NDArray sizes =
      order == Nuclear || order == Two || order == MinusTwo
          ? svdvals(a)
          : sum(abs(as_wide_float(a)), order == One || order == MinusOne ? -2 : -1);
  const double inner = order == Nuclear                                    ? 1
                       : order == One || order == Two || order == Infinity ? HUGE_VAL
                                                                           : -HUGE_VAL;
  const NDArray norm = inner == 1 ? sum(sizes, -1) : vector_norm(sizes, -1, KeepDims::No, inner);
  return reshape(norm, shape_after(a, {-2, -1}, keep)).astype(ir::part_type(float_type(a.dtype())));
}

}  // namespace linalg
}  // namespace lazuli
