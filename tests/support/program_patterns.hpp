// Runs of several ops that some pass looks for. Single random steps would seldom spell one out.
#pragma once

#include "tests/support/program_builder.hpp"

namespace lazuli::testing {

class PatternBuilder : protected ProgramBuilder {
 protected:
  using ProgramBuilder::ProgramBuilder;

  // Adds one of them. Some build on `x`, and the others on new inputs.
  void pattern(Id x);

 private:
  Id finite_input(const Shape& shape, DType dtype);
  void two_products();
  void decoder_step();
  void activated_product();
  void masked_attention();
  void fused_products();
  void special_convolution();
  void quantized_product();
  void variance();
  void stages();
  void nested_reductions();
  void interleaved();
  void stencil(Id x);
  void sums_over_ranks(Id x);
  void update_chain(Id x);
};

}  // namespace lazuli::testing
