// Picks the elements of `x[mask]`. The size of the result depends on the mask, so that is
// evaluated in any case, and one pass on the host then beats finding the positions first.
#pragma once

#include "python/bindings/array.hpp"

namespace lazuli::python {

NDArray read_by_mask(const NDArray& x, const NDArray& mask, SourceLocation where);
// Of the true elements of a 1-D mask.
NDArray true_positions(const NDArray& mask, SourceLocation where);
// With one value for each true element. False where it does not apply.
bool write_by_mask(const Array& x, const Array& mask, const Array& values);

}  // namespace lazuli::python
