// The work of a step that runs a loop or a branch. Its buffers are the op's operands, and then all
// of its results.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/attributes.hpp"
#include "ir/scalar_program.hpp"

namespace lazuli::ir {

struct Plan;

// All that does not depend on the number of steps.
struct ControlParts {
  Op op = Op::Scan;
  LoopForm form;
  bool may_fail = false;
  std::size_t operands = 0;
  // Of one row of each slice, and of what the body gives for each result.
  std::vector<std::size_t> slice_bytes = {};
  std::vector<std::size_t> output_bytes = {};

  // It has either a plan for each body, or this program.
  std::vector<std::shared_ptr<const Plan>> plans = {};
  std::optional<ScalarProgram> program = std::nullopt;
};

struct Control {
  Size length;
  std::shared_ptr<const ControlParts> parts;
};

}  // namespace lazuli::ir
