// How an elementwise op gives a weak result (frontend/lazy/weak.hpp), or one that is still a
// number.
#pragma once

#include "frontend/lazy/weak.hpp"

namespace lazuli::frontend {

// `record_in(type)` records the op on operands of a type.
template <class Record>
NDArray in_each_form(const Common& common, DType dtype, const Record& record_in) {
  NodePtr node = record_in(dtype);
  NodePtr wide = gives_weak(common, node->dtype) ? record_in(wide_type(dtype)) : nullptr;
  return Internals::wrap(std::move(node), std::move(wide));
}

// Arithmetic on traced numbers stands for that of C++, so it keeps their precision.
inline DType precise_type(DType dtype, Device device) {
  const DType widest = backends::widest_float(device);
  return is_complex(dtype) ? ir::complex_type(widest) : widest;
}

// A float among such numbers is weak, and its float32 form is rounded only once.
inline NDArray as_number(NodePtr node) {
  NodePtr wide = is_wide(node->dtype) ? node : nullptr;
  if (wide) node = record_cast(wide, narrow_type(wide->dtype));
  node->is_number = true;
  return Internals::wrap(std::move(node), std::move(wide));
}

inline NDArray as_array(const NDArrayOrScalar& x, const Common& common) {
  return in_each_form(common, common.dtype,
                      [&](DType dtype) { return record_operand(x, dtype, common.device); });
}

inline NDArray as_array(const NDArrayOrScalar& x) { return as_array(x, common_type({&x})); }

// For ops that are made of others. `compose` takes the operands as arrays of one type.
template <class Compose, class... Operands>
NDArray composed(const Common& common, DType dtype, const Compose& compose,
                 const Operands&... operands) {
  return in_each_form(common, dtype, [&](DType type) {
    return Internals::node(
        compose(Internals::wrap(record_operand(operands, type, common.device))...));
  });
}

inline bool is_complex_operand(const NDArrayOrScalar& x) {
  return x.is_scalar() ? Internals::imaginary(x).has_value() : is_complex(x.array().dtype());
}

}  // namespace lazuli::frontend
