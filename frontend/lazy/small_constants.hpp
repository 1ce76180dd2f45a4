// Arithmetic on small frozen arrays, such as a batch norm's statistics, that feeds what a
// function's arguments decide. It is done once, and not on every call.
#pragma once

#include <span>

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

void evaluate_small_constants(std::span<const NodePtr> outputs);

}  // namespace lazuli::frontend
