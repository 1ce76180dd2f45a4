// Every rank must run its collectives in one order, and none may be left out or run twice. So they
// are never lazy: one runs as it is recorded, or else belongs to a trace, which runs all of its
// collectives in the order of recording.
#pragma once

#include <span>
#include <vector>

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// Returns the node. If that is a collective whose operand has a value, it has run by then.
NodePtr issued(NodePtr node);

// The pending collectives below these nodes, in the order of recording. With them as its first
// roots, a captured graph has them in that order.
std::vector<NodePtr> collectives_below(std::span<const NodePtr> nodes);

}  // namespace lazuli::frontend
