// Finds the range of an array's elements: from how it is made, or by looking at them.
#pragma once

#include <cstddef>
#include <span>

#include "frontend/lazy/node.hpp"

namespace lazuli::frontend {

// What is known so far.
Range range_of(const Node& node);
// From the ranges of its inputs, for a node that is being recorded.
Range range_by_construction(const Node& node);

// The least and the greatest of some integers in the host's memory.
Range range_of_elements(std::span<const std::byte> elements, DType dtype);
// The same for integers that are on their way to a device, where looking would make the host wait.
// It looks only where that costs little.
Range range_before_upload(std::span<const std::byte> elements, DType dtype);

}  // namespace lazuli::frontend
