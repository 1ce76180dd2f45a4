#include "backends/opencl/generate.hpp"

namespace lazuli::ocl {

std::optional<ir::FusedProduct> product_in(const ir::Work& work) {
  return ir::match<std::optional<ir::FusedProduct>>(
      work, [](const ir::LoopProgram&) { return std::nullopt; },
      [](const ir::Contraction& product) { return ir::fused_form(product); },
      [](const ir::FusedProduct& product) { return product; },
      [](const ir::Attention&) { return std::nullopt; },
      [](const ir::AxisProblem&) { return std::nullopt; },
      [](const ir::Segments&) { return std::nullopt; },
      [](const ir::LibraryCall&) { return std::nullopt; },
      [](const ir::Exchange&) { return std::nullopt; },
      [](const ir::Control&) { return std::nullopt; });
}

KernelCode generate(const ir::Plan& plan, const ir::Step& step, const Traits& traits,
                    const Variant& variant) {
  std::vector<Operand> operands;
  for (const ir::ValueId id : step.buffers) {
    const ir::Slot::Kind kind = plan.slots[id].kind;
    operands.push_back({plan.graph[id].dtype,
                        kind == ir::Slot::Kind::Scalar || kind == ir::Slot::Kind::Constant,
                        operands.size() >= step.first_written});
  }
  KernelText text(std::move(operands), traits, variant.is_gated);
  const auto multiply = [&](const ir::FusedProduct& product) {
    return write_matmul(
        text, product,
        variant.tiles ? *variant.tiles : choose_tiles(extents_of(product), product.dtype, traits));
  };
  return text.finish(ir::match<std::string>(
      step.work,
      [&](const ir::LoopProgram& program) {
        return (program.has_rows() ? write_rows : write_map)(text, program);
      },
      [&](const ir::Contraction& product) { return multiply(ir::fused_form(product)); }, multiply,
      [&](const ir::Attention& work) { return write_attention(text, work); },
      [&](const ir::AxisProblem& problem) { return write_axis_ops(text, problem); },
      [](const ir::Segments&) -> std::string { internal_error("a segment sum is a scatter here"); },
      [](const ir::LibraryCall&) -> std::string { internal_error("the host runs library calls"); },
      [](const ir::Exchange&) -> std::string { internal_error("an exchange has no OpenCL code"); },
      [](const ir::Control&) -> std::string {
        internal_error("the host drives loops and branches");
      }));
}

}  // namespace lazuli::ocl
