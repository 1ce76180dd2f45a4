// The parts of the extension `lazuli._core`. The package in python/lazuli gives them NumPy's names,
// defaults and types.
#pragma once

#include "python/bindings/convert.hpp"

namespace lazuli::python {

void bind_array(nb::module_& module);
void bind_ufuncs(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_runtime(nb::module_& module);

}  // namespace lazuli::python
