// Judges of the transforms, for a function of float64 arrays that is smooth around its inputs.
#pragma once

#include "tests/support/testing.hpp"

namespace lazuli::testing {

using Arrays = std::vector<NDArray>;

// All of these arrays' elements in one row.
NDArray in_a_row(const Arrays& arrays);

// The gradient of a fixed mixture of the function's results, in one row.
Function backward(const Function& function);

// Along a random direction in each input: `jvp` against central differences, `vjp` against `jvp`.
::testing::AssertionResult has_right_derivatives(const Function& function, const Arrays& inputs);

// `vmap` against a loop, with each input mapped alone and with all of them.
::testing::AssertionResult batches_as_a_loop(const Function& function, const Arrays& inputs);

}  // namespace lazuli::testing
