// Loops and branches around steps that the program already has, so that bodies hold every op.
#pragma once

#include "tests/support/program_patterns.hpp"

namespace lazuli::testing {

class ControlBuilder : protected PatternBuilder {
 protected:
  using PatternBuilder::PatternBuilder;

  // Adds one that computes `y` again.
  void in_control(Id y);

 private:
  using Chain = std::function<NDArray(const Values& values, const NDArray& x)>;

  [[nodiscard]] Chain chain(Id x, Id y) const;
  void filled_by_steps(Id x);
};

}  // namespace lazuli::testing
