// Sums over segments of an axis, and sparse matrices.
#pragma once

#include <cstdint>

#include "lazuli/members.hpp"
#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// Row `i` is the sum of the rows of `x` from `offsets[i]` up to `offsets[i + 1]`, with the type of
/// `sum`. The offsets are 1-D integers from 0 to the number of rows, and must not fall. The work
/// that gives `x` is fused, so `x` is not stored.
[[nodiscard]] NDArray segment_sum(const NDArray& x, const NDArray& offsets,
                                  SourceLocation where = {});
/// Row `i` of `count` is the sum of the rows of `x` whose id is `i`. The ids may be in any order.
[[nodiscard]] NDArray segment_sum(const NDArray& x, const NDArray& ids, std::int64_t count,
                                  SourceLocation where = {});

/// A matrix in compressed sparse rows, with SciPy's names.
struct CsrMatrix {
  NDArray data;     ///< The stored elements, row by row.
  NDArray indices;  ///< The column of each.
  NDArray indptr;   ///< Where each row starts among them, and where the last ends.
};
/// The product with a dense vector or matrix.
[[nodiscard]] NDArray matmul(const CsrMatrix& a, const NDArray& b, SourceLocation where = {});

/// So that `eval`, `compile` and scopes find its arrays.
template <>
struct Members<CsrMatrix> {
  /// All of them.
  static auto of(auto& all) { return std::tie(all.data, all.indices, all.indptr); }
};

}  // namespace lazuli
#pragma GCC visibility pop
