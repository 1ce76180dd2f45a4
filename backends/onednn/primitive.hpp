// What oneDNN's matmuls and convolutions share: memory, post-ops, and the kernel that runs one.
#pragma once

#include <functional>
#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <optional>

#include "ir/message.hpp"
#include "ir/target.hpp"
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
bool is_usable(const dnnl::primitive_desc& description);

// oneDNN generates code for each primitive, so one is made only when it first runs.
class LazyPrimitive {
 public:
  explicit LazyPrimitive(dnnl::primitive_desc_base description)
      : description_(std::move(description)) {}

  [[nodiscard]] const dnnl::primitive_desc_base& description() const { return description_; }

  const dnnl::primitive& get() const {
    const std::scoped_lock lock(mutex_);
    if (!primitive_) {
      const runtime::TimedEvent event(runtime::counters.library_setups, runtime::kLibraryEvent,
                                      "onednn");
      primitive_ = dnnl::primitive(description_.get());
    }
    return primitive_;
  }

 private:
  dnnl::primitive_desc_base description_;
  mutable std::mutex mutex_;
  mutable dnnl::primitive primitive_;
};

// Weights of the IR, with their axes in oneDNN's order. Nothing if a reorder cannot read them:
// where an axis is reversed, or lies inside another.
std::optional<ir::Layout> in_weight_order(const ir::Layout& given);

// The primitives for one problem.
struct Choice {
  // With its axes in oneDNN's order. The result has the layout that the descriptions give it.
  ir::Contraction problem;
  std::optional<dnnl::primitive_desc> plain;   // For the weights as they are.
  std::optional<dnnl::primitive_desc> packed;  // For the weights in a layout of its own.
  bool has_bias = false;                       // The first post-op is passed as that.
};

std::optional<Choice> choose_matmul(const ir::Contraction& problem);
std::optional<Choice> choose_convolution(const ir::Contraction& problem);
std::optional<Choice> choose_weight_gradient(const ir::Contraction& problem);

std::unique_ptr<runtime::Kernel> make_kernel(Choice choice, int threads);
std::unique_ptr<runtime::Kernel> make_weight_gradient_kernel(Choice choice, int threads);

// Gives null if oneDNN has no kernel for that many.
using KernelForThreads = std::function<std::unique_ptr<runtime::Kernel>(int threads)>;
std::unique_ptr<runtime::Kernel> for_any_team(KernelForThreads make, int threads);

}  // namespace lazuli::onednn
