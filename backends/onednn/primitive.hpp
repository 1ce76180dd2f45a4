// What oneDNN's matmuls and convolutions share: memory, post-ops, and the kernel that runs one.
#pragma once

#include <functional>
#include <memory>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "backends/onednn/cached_primitive.hpp"
#include "ir/contraction.hpp"
#include "ir/message.hpp"
#include "lazuli/error.hpp"
#include "runtime/counters.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::onednn {

static_assert(DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP, "lazuli needs a oneDNN that runs on OpenMP.");

// Turns oneDNN's exceptions into lazuli's.
template <class Action>
auto calling_onednn(const Action& action) {
  try {
    return action();
  } catch (const dnnl::error& error) {
    const std::string message = cat("oneDNN failed: ", error.what());
    if (error.status == dnnl_out_of_memory) throw OutOfMemory("out of memory: " + message, 0);
    throw Error(message);
  }
}

const dnnl::engine& engine();
bool has_isa(dnnl::cpu_isa isa);
dnnl::memory::desc describe(const ir::Layout& layout, DType dtype);

// Nothing if oneDNN cannot run the type fast, or lacks one of the post-ops.
std::optional<dnnl::primitive_attr> attributes_for(DType dtype,
                                                   std::span<const ir::PostOp> post_ops,
                                                   std::span<const ir::Layout> operands);

// Whether there is one, it is not among the reference kernels, and its post-ops keep NaN.
bool is_usable(const dnnl::primitive_desc_base& description);

// Weights of the IR, with their axes in oneDNN's order. Nothing if a reorder cannot read them:
// where an axis is reversed, or lies inside another.
std::optional<ir::Layout> in_weight_order(const ir::Layout& given);

// When the weights get a copy in the layout of `Setup::packed`.
enum class Packing : std::uint8_t {
  WhenReused,
  OnEachCall,  // It pays within one call.
  // The two primitives round differently, and no call may give other bits than the one before. So
  // a function's or a model's own weights are packed from the first call on, and others never.
  OnlyConstants,
};

// The primitives for one problem, wherever its operands start in their buffers.
struct Setup {
  // With its axes in oneDNN's order. The result has the layout that the primitives give it.
  ir::Contraction problem;
  std::optional<CachedPrimitive> plain = std::nullopt;   // For the weights as they are.
  std::optional<CachedPrimitive> packed = std::nullopt;  // For the weights in a layout of its own.
  // From the one layout to the other; for a gradient of weights, the other way.
  std::optional<CachedPrimitive> reorder = std::nullopt;
  Packing packing = Packing::WhenReused;
  bool has_bias = false;  // The first post-op is passed as that.
};

std::optional<Setup> choose_matmul(const ir::Contraction& problem);
std::optional<Setup> choose_convolution(const ir::Contraction& problem);
std::optional<Setup> choose_weight_gradient(const ir::Contraction& problem);

// `offsets` are those of a, b and the post-ops' operands, in elements.
std::unique_ptr<runtime::Kernel> make_kernel(std::shared_ptr<const Setup> setup, ir::Dims offsets,
                                             int threads);
std::unique_ptr<runtime::Kernel> make_weight_gradient_kernel(std::shared_ptr<const Setup> setup,
                                                             ir::Dims offsets, int threads);

// Gives null if oneDNN has no kernel for that many.
using KernelForThreads = std::function<std::unique_ptr<runtime::Kernel>(int threads)>;
std::unique_ptr<runtime::Kernel> for_any_team(KernelForThreads make, int threads);

}  // namespace lazuli::onednn
