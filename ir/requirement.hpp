// Conditions on the values of an op's arguments. A generated kernel can fail only on a bad index,
// so it checks one of these by looking up an index that is 0 if it holds, and else the number
// below.
#pragma once

#include <cstdint>
#include <limits>

namespace lazuli::ir {

// No axis is long enough for these indices.
enum class Requirement : std::int64_t {
  BoundsInOrder = std::numeric_limits<std::int64_t>::min() + 1000,
  BoundsFitType,
  OffsetsInOrder,
};

}  // namespace lazuli::ir
