// Steps on complex numbers, transforms, matrices and segments.
#pragma once

#include "tests/support/program_control.hpp"

namespace lazuli::testing {

class ScienceBuilder : protected ControlBuilder {
 protected:
  using ControlBuilder::ControlBuilder;

  void science(Id x);

 private:
  Id complex_of(Id x);
  // Ends a branch with a value whose elements are as exact as the largest is, which is about
  // `size`.
  void add_rough(Function compute, const std::vector<Id>& operands, double size);
  Id exact_on_complex(Id z);
  void function_of_complex(Id z);
  void transform(Id x);
  void matrices();
  void segments(Id x);
  void indexed(Id x);
  void statistic(Id x);
};

}  // namespace lazuli::testing
