// Finds an op's derivative and its batching rule, from the class in its row of the op table.
#pragma once

#include "frontend/transforms/batching.hpp"
#include "frontend/transforms/derivatives.hpp"

namespace lazuli::frontend {

struct Rules {
  PullBack* pull_back;
  BatchingRule* batch;
};

Rules rules_of(ir::Op op);

}  // namespace lazuli::frontend
