// Solves and factorisations of tiny real matrices, as straight code on single numbers. They take
// LAPACK's pivots, and choose among rows by selection, so a batch of them can run in vectors.
#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "passes/scalar/scalar_builder.hpp"

namespace lazuli::passes {

// Whether the op has such code, at its size.
bool is_tiny(const ir::Graph& graph, const ir::Node& call);

using TinyMatrix = std::vector<std::vector<InstrId>>;  // By rows.

struct Unrolled {
  std::vector<TinyMatrix> results;  // A vector is one row, and a number its one element.
  InstrId fails = ir::kNoInstr;     // A bool, if the op can fail.
};

// `b` is empty unless it is a solve.
Unrolled unroll(ScalarBuilder& builder, const ir::Node& call, TinyMatrix a, TinyMatrix b);

}  // namespace lazuli::passes
