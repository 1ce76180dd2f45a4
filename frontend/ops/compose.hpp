// Small steps that many composite ops take.
#pragma once

#include <vector>

#include "backends/registry.hpp"
#include "frontend/lazy/checks.hpp"
#include "ir/numeric.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli::frontend {

// Half precision is computed in float32, and rounded once.
inline NDArray widened(const NDArray& x) { return x.astype(ir::widen_half(x.dtype())); }
// The same for an op whose result has another type.
inline NDArray widened(const NDArray& x, DType result) { return x.astype(ir::widen_half(result)); }
// With the most precision that the device has, in which a scatter's sum does not drift. An integer
// type stays as it is.
inline DType widest_type(DType dtype, Device device) {
  if (!ir::is_inexact(dtype)) return dtype;
  return promote_types(ir::widen_half(dtype), backends::widest_float(device));
}
inline NDArray as_wide_float(const NDArray& x) { return widened(x, float_type(x.dtype())); }

// That of a sum.
inline DType total_type(DType dtype) {
  if (ir::is_inexact(dtype)) return dtype;
  return ir::kind_of(dtype) == ir::TypeKind::Unsigned ? DType::UInt64 : DType::Int64;
}

// The index that picks `part` along one axis.
inline std::vector<Index> along(std::int64_t axis, const Index& part) {
  std::vector<Index> index(axis, Slice{});
  index.push_back(part);
  return index;
}

// With the axes that a reduction combines as one, after the others.
inline NDArray as_rows(const NDArray& x, const Axes& axes) {
  const ir::Dims reduced = normalize_axes(axes, x.ndim(), x.shape());
  const ir::Dims kept = ir::reduced_shape(ir::counting(0, x.ndim()), reduced, KeepDims::No);
  return reshape(transpose(x, ir::joined({kept, reduced})),
                 ir::joined({ir::permuted(x.shape(), kept),
                             {ir::element_count(ir::permuted(x.shape(), reduced))}}));
}

inline Shape shape_after(const NDArray& x, const Axes& axes, KeepDims keep) {
  return ir::reduced_shape(x.shape(), normalize_axes(axes, x.ndim(), x.shape()), keep);
}

}  // namespace lazuli::frontend
