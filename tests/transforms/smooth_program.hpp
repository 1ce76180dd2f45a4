// A seeded random function of float arrays, whose values and slopes stay moderate, and whose kinks
// and ties a small step is unlikely to cross.
#pragma once

#include "tests/transforms/checks.hpp"

namespace lazuli::testing {

struct SmoothProgram {
  explicit SmoothProgram(std::uint64_t seed);

  [[nodiscard]] Arrays inputs(DType dtype) const;

  std::uint64_t seed;
  std::vector<Shape> shapes;
  Function function;
};

}  // namespace lazuli::testing
