// Records loops and branches, whose bodies are functions of lists of arrays. The public functions
// and the rules of the transforms all come here.
#pragma once

#include <functional>
#include <optional>

#include "frontend/transforms/tape.hpp"
#include "ir/control.hpp"

namespace lazuli::frontend {

// See ir/control.hpp.
struct Loop {
  ir::Op op = ir::Op::Scan;
  NDArray control;  // The count, or whether it takes a first step.
  Arrays states = {};
  Arrays slices = {};
  std::int64_t length = ir::kNoLength;
  bool is_reversed = false;
  std::int64_t limit = 0;
};

// Nothing if that is known only when it runs.
std::optional<std::int64_t> known_steps(const Loop& loop);

using LoopBody =
    std::function<Arrays(const NDArray& counter, const Arrays& states, const Arrays& slices)>;
using BranchBody = std::function<Arrays()>;

// The types that the functions return must already fit. If an index could be bad, these evaluate at
// once where they can, so that the error comes from this call.
Arrays record_loop(const Site& site, const Loop& loop, const LoopBody& body);
// `reconcile` may replace the results of both branches, once it has seen them.
Arrays record_cond(const Site& site, const NDArray& predicate, const BranchBody& if_true,
                   const BranchBody& if_false,
                   const std::function<void(Arrays&, Arrays&)>& reconcile = {});
Arrays record_checkpoint(const Site& site, const BranchBody& body);

// Records the op and its results.
Arrays record_call(ir::Op op, const Shape& shape, NodeList operands,
                   const ir::Attributes& attributes);

}  // namespace lazuli::frontend
