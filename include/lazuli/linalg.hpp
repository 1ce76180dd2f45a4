// Linear algebra.
#pragma once

#include "lazuli/ndarray.hpp"

namespace lazuli {

/// NumPy's `a @ b`: multiplies the last two axes and broadcasts the others. A 1-D operand counts as
/// a row on the left, and as a column on the right.
NDArray matmul(const NDArray& a, const NDArray& b, SourceLocation where = {});

}  // namespace lazuli
