// How a sample of the gamma distribution depends on its concentration.
#pragma once

#include "lazuli/ndarray.hpp"

namespace lazuli::frontend {

// `sample`, whose concentration is 1 or more, with the first and second derivatives that keep its
// cumulative probability fixed. Those are unbiased, however the sample was drawn. Higher ones are
// not finite. The work for them is done only where a derivative is taken.
NDArray with_implicit_derivatives(const NDArray& sample, const NDArray& concentration);

}  // namespace lazuli::frontend
