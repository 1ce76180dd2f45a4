// Small steps that many composite ops take.
#pragma once

#include <vector>

#include "frontend/lazy/checks.hpp"
#include "ir/numeric.hpp"

namespace lazuli::frontend {

// Half precision is computed in float32, and rounded once.
inline NDArray widened(const NDArray& x) { return x.astype(ir::widen_half(x.dtype())); }
// The same for an op whose result has another type.
inline NDArray widened(const NDArray& x, DType result) { return x.astype(ir::widen_half(result)); }
inline NDArray as_wide_float(const NDArray& x) { return widened(x, float_type(x.dtype())); }

// The index that picks `part` along one axis.
inline std::vector<Index> along(std::int64_t axis, const Index& part) {
  std::vector<Index> index(axis, Slice{});
  index.push_back(part);
  return index;
}

}  // namespace lazuli::frontend
