// Takes the offsets of slices out of a plan.
//
// If only slices read a buffer, the plan can be given that buffer from the first element that they
// need. So `data(Slice{i, i + 8})` is the same graph for every i, and finds the very same plan.
#pragma once

#include <map>

#include "frontend/lazy/capture.hpp"

namespace lazuli::frontend {

// For each buffer of which that is true, and whose first needed element is not its first: its
// coordinates. Call it once the capture's outputs are settled.
std::map<ir::ValueId, ir::Dims> find_origins(const Capture& capture, Device device);

// The bytes of the buffer that lie before its origin.
std::size_t bytes_before(const ir::Dims& origin, const Node& buffer);

}  // namespace lazuli::frontend
