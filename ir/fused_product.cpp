#include "ir/fused_product.hpp"

#include "ir/instr_builder.hpp"
#include "ir/loop_axes.hpp"

namespace lazuli::ir {

LoopProgram program_of(const Factor& factor, DType dtype) {
  if (factor.program) return *factor.program;
  const Sizes& shape = factor.layout.shape;
  LoopProgram copy = loop_over(shape);
  const int source = add_access(copy, factor.buffer, factor.layout, shape);
  copy.stores.push_back({InstrBuilder(copy).load(source, dtype),
                         add_access(copy, tile_buffer(0), Layout::row_major(shape), shape)});
  return copy;
}

Factor converted(Factor factor, DType from, DType to) {
  if (from == to) return factor;
  const Sizes shape = factor.layout.shape;
  if (!factor.program) factor.program = program_of(factor, from);
  InstrId& value = factor.program->stores[0].value;
  value = InstrBuilder(*factor.program).apply(Op::Cast, to, {value});
  return {kNoBuffer, Layout::row_major(shape), std::move(factor.program)};
}

FusedProduct fused_form(const Contraction& problem) {
  const DType wide = at_least_32_bits(problem.dtype);
  FusedProduct fused{wide,
                     problem.shape,
                     converted({0, problem.a}, problem.dtype, wide),
                     {converted({problem.shares_buffer ? 0 : 1, problem.b}, problem.dtype, wide)},
                     loop_over(problem.shape),
                     problem.convolution};
  const auto access = [&](int buffer, const Layout& layout) {
    return add_access(fused.epilogue, buffer, layout, problem.shape);
  };
  const Layout dense = Layout::row_major(problem.shape);
  InstrBuilder builder(fused.epilogue);
  const InstrId sum = builder.load(access(tile_buffer(0), dense), wide);
  const InstrId result = builder.apply_post_ops(
      builder.apply(Op::Cast, problem.dtype, {sum}), problem.post_ops, [&](int operand) {
        return builder.load(access(2 + operand, problem.operands[operand]), problem.dtype);
      });
  fused.epilogue.stores.push_back(
      {result, access(2 + static_cast<int>(problem.operands.size()), dense)});
  return fused;
}

}  // namespace lazuli::ir
