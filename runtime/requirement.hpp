// Conditions on the values of an op's arguments. A plan can fail only on a bad index, so it checks
// one of these by looking up an index that is 0 if it holds, and else the number below.
#pragma once

#include <cstdint>
#include <limits>

#include "ir/message.hpp"

namespace lazuli::runtime {

// No axis is long enough for these indices.
enum class Requirement : std::int64_t {
  BoundsInOrder = std::numeric_limits<std::int64_t>::min() + 1000,
  BoundsFitType,
};

// Throws if the index stands for a requirement.
inline void throw_if_unmet(std::int64_t index, SourceLocation where) {
  const Site site{"random::randint", where};
  if (index == static_cast<std::int64_t>(Requirement::BoundsInOrder))
    site.fail("each low bound must be below its high one, which is left out");
  if (index == static_cast<std::int64_t>(Requirement::BoundsFitType))
    site.fail("the bounds take in integers that do not fit the result's type; choose a wider one");
}

}  // namespace lazuli::runtime
