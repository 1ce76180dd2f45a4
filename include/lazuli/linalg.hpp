// Linear algebra.
#pragma once

#include <string_view>
#include <vector>

#include "lazuli/ndarray.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// NumPy's `a @ b`: multiplies the last two axes and broadcasts the others. A 1-D operand counts as
/// a row on the left, and as a column on the right.
[[nodiscard]] NDArray matmul(const NDArray& a, const NDArray& b, SourceLocation where = {});

/// NumPy's `einsum`: `einsum("bij,bjk->bik", {a, b})`. It takes ellipses, repeated letters and an
/// implicit result, and contracts a pair at a time, as matmuls, in the order of least work.
[[nodiscard]] NDArray einsum(std::string_view subscripts, const std::vector<NDArray>& operands,
                             SourceLocation where = {});

}  // namespace lazuli
#pragma GCC visibility pop
