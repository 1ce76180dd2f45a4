// The ops that run at once, on numbers and on small parts of piecewise arrays (array.hpp). Each
// gives nothing where it does not apply, and its caller then records the op.
#pragma once

#include "python/bindings/array.hpp"
#include "python/bindings/lines.hpp"

namespace lazuli::python {

// It computes in `dtype`. An op of one operand gets that twice.
std::optional<Array> apply_at_once(Simple op, DType dtype, const Array& a, const Array& b);
std::optional<Array> matmul_at_once(const Array& a, const Array& b);
enum class Fold : std::uint8_t { Sum, Max, Min, ArgMax, ArgMin };
// Over all axes.
std::optional<Array> reduce_at_once(Fold fold, const Array& x);
// `x[indices]`.
std::optional<Array> take_at_once(const Array& x, const Array& indices);
// `source` must broadcast to `target`.
bool write_at_once(const Array& target, const Array& source);

}  // namespace lazuli::python
