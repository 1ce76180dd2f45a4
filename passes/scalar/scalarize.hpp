// Turns a loop, or a checkpoint, into a ScalarProgram.
#pragma once

#include <optional>

#include "ir/graph.hpp"
#include "ir/scalar_program.hpp"
#include "ir/thresholds.hpp"

namespace lazuli::passes {

// Nothing if the body is neither tiny, nor the same tiny work for each of many points. The
// program's buffers are the loop's operands, and then its results.
std::optional<ir::ScalarProgram> scalarize(const ir::Node& loop, const ir::Thresholds& thresholds);

}  // namespace lazuli::passes
