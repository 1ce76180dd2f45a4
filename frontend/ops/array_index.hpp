// NumPy's advanced indexing: an index that has arrays with axes, or masks.
#pragma once

#include <vector>

#include "lazuli/indexing.hpp"

namespace lazuli::frontend {

bool has_arrays(const std::vector<Index>& index);

NDArray read_by_arrays(const NDArray& x, const std::vector<Index>& index);
// `value` has the type of x.
NDArray update_by_arrays(const NDArray& x, const std::vector<Index>& index, const NDArray& value,
                         Combine combine);

// What `combine` makes of an element and its update.
NDArray combined(const NDArray& old, const NDArray& update, Combine combine);
// As in NumPy, a value may have extra leading axes of size 1.
NDArray spread_over(const NDArray& value, const Shape& selected);

// The row-major positions of the non-zero elements. It evaluates x to count them.
NDArray true_positions(const NDArray& x);

}  // namespace lazuli::frontend
