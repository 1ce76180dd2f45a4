// From a step of a plan to OpenCL C. Nothing here calls a driver.
#pragma once

#include <optional>
#include <string>

#include "backends/opencl/kernel_text.hpp"
#include "backends/opencl/matmul_tiles.hpp"
#include "ir/plan.hpp"

namespace lazuli::ocl {

struct Variant {
  bool is_gated = false;                      // See KernelText.
  std::optional<Tiles> tiles = std::nullopt;  // For a product, in place of the estimated best.
};

// Not for an exchange, a loop or a branch, which the host drives.
KernelCode generate(const ir::Plan& plan, const ir::Step& step, const Traits& traits,
                    const Variant& variant = {});

// The matmul or convolution that the work is, if any.
std::optional<ir::FusedProduct> product_in(const ir::Work& work);

// Each of these writes the functions of one kind of work, and says in a few words how they run.

// A loop program without reduced axes; and one with them.
std::string write_map(KernelText& text, ir::LoopProgram program);
std::string write_rows(KernelText& text, ir::LoopProgram program);
std::string write_axis_ops(KernelText& text, const ir::AxisProblem& problem);
// A convolution too.
std::string write_matmul(KernelText& text, const ir::FusedProduct& product, const Tiles& tiles);
std::string write_attention(KernelText& text, const ir::Attention& work);

}  // namespace lazuli::ocl
