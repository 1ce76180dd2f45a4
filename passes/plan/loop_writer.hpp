// Writes a finished kernel body down as a loop program.
#pragma once

#include <vector>

#include "ir/plan.hpp"
#include "passes/kernel_body.hpp"

namespace lazuli::passes {

// A use that is stored into the buffer of `target`.
struct LoopResult {
  KernelBody::UseId use = 0;
  ir::ValueId target = ir::kNoValue;
  Affine position;
};

// A step that is known to be a loop.
struct Loop {
  ir::LoopProgram program;
  std::vector<ir::ValueId> buffers;
  std::size_t first_written = 0;

  ir::Step as_step() && { return {0, std::move(program), buffers, first_written}; }
};

Loop write_loop(const ir::Graph& graph, const KernelBody& body,
                const std::vector<LoopResult>& results);

}  // namespace lazuli::passes
