// The way back from the `complex` pass, for a graph that users call.
#pragma once

#include "ir/graph.hpp"

namespace lazuli::passes {

// Gives the inputs and outputs of `split` the complex types that they have in `original`.
ir::Graph with_complex_ends(ir::Graph split, const ir::Graph& original);

}  // namespace lazuli::passes
