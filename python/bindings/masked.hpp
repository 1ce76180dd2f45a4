// `x[mask]` has no known size until the mask is evaluated. But it is often only on its way back, as
// in `x[mask] = f(x[mask])`, and that is a `where`, which fuses and can be traced. So the picking
// is deferred, and elementwise work on the part is also recorded for the whole.
#pragma once

#include "python/bindings/ufuncs.hpp"

namespace lazuli::python {

// Each gives a null object or false where it does not apply.
nb::object pick(const Array& x, const Array& mask);
// An op of one operand gets that twice.
nb::object apply_to_picked(const Ufunc& ufunc, nb::handle a, nb::handle b);
// `a op= b`.
bool update_picked(const Ufunc& ufunc, Object& a, nb::handle b);
// `x[mask] = value`.
bool put_back(const Array& x, const Array& mask, nb::handle value);

}  // namespace lazuli::python
