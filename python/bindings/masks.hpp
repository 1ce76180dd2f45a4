// `x[mask]` for a mask of the array's shape. The size of the result depends on the mask, so that is
// evaluated in any case, and one pass on the host then beats finding the positions first.
#pragma once

#include "python/bindings/array.hpp"

namespace lazuli::python {

// Each gives nothing or false where it does not apply.
std::optional<Array> read_by_mask(const Array& x, const Array& mask);
// With one value for each true element.
bool write_by_mask(const Array& x, const Array& mask, const Array& values);

}  // namespace lazuli::python
