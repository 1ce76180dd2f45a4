#include "lazuli/sparse.hpp"

#include "frontend/lazy/record.hpp"
#include "frontend/ops/compose.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"

namespace lazuli {

using namespace frontend;

namespace {

void check_integers(const NDArray& x, std::string_view what) {
  if (x.ndim() != 1 || !is_integer(x.dtype()))
    fail(what, " must be 1-D integers, not ", x.dtype(), ' ', x.shape());
}

}  // namespace

NDArray segment_sum(const NDArray& x, const NDArray& offsets, SourceLocation where) {
  const Operation operation("segment_sum", where);
  check_integers(offsets, "the offsets");
  const DType dtype = total_type(x.dtype()), wide = ir::widen_half(dtype);
  const NodeList inputs{record_cast(Internals::node(x), wide), record_cast(offsets, DType::Int64)};
  return Internals::wrap(record_cast(record_by_rule(ir::Op::SegmentSum, wide, inputs), dtype));
}

NDArray segment_sum(const NDArray& x, const NDArray& ids, std::int64_t count,
                    SourceLocation where) {
  const Operation operation("segment_sum", where);
  check_integers(ids, "the ids");
  if (x.ndim() == 0 || x.shape(0) != ids.size())
    fail("there are ", ids.size(), " ids for the rows of ", x.shape());
  const DType dtype = total_type(x.dtype());
  Shape shape = x.shape();
  shape[0] = count;
  return scatter_add(broadcast_to(literal(0, widest_type(dtype, x.device()), x.device()), shape),
                     ids, x)
      .astype(dtype);
}

NDArray matmul(const CsrMatrix& a, const NDArray& b, SourceLocation where) {
  const Operation operation("matmul", where);
  check_integers(a.indices, "the indices");
  if (a.data.shape() != a.indices.shape())
    fail("the data ", a.data.shape(), " and the indices ", a.indices.shape(), " differ in shape");
  if (b.ndim() != 1 && b.ndim() != 2)
    fail("a sparse matrix multiplies a vector or a matrix, not the shape ", b.shape());
  const DType dtype = ir::promote(Operation::site(), a.data.dtype(), b.dtype());
  const auto factor = [&](const NDArray& x) { return is_complex(dtype) ? x : widened(x, dtype); };
  const NDArray dense = Internals::is_weak(b) ? factor(b) : b;
  const NDArray terms =
      factor(b.ndim() == 2 ? expand_dims(a.data, 1) : a.data) * factor(take(dense, a.indices, 0));
  return segment_sum(terms, a.indptr).astype(dtype);
}

}  // namespace lazuli
