// The gradient of a convolution's weights. oneDNN writes it in a layout of its own, in the scratch
// memory, and a reorder makes that row-major.
#include "backends/onednn/primitive.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::onednn {
namespace {

using Memory = dnnl::memory;

class WeightGradientKernel final : public runtime::Kernel {
 public:
  WeightGradientKernel(std::shared_ptr<const Setup> setup, ir::Dims offsets, int threads)
      : setup_(std::move(setup)),
        primitive_(setup_->packed.value()),
        reorder_(setup_->reorder.value()),
        offsets_(std::move(offsets)),
        threads_(threads),
        pad_bytes_(std::max(primitive_.scratch_bytes, reorder_.scratch_bytes)) {}

  // Its threads wait for each other, so it always gets as many as it was made for.
  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const runtime::LibraryThreads threads(threads_);
    runtime::TeamFloatMode::extend_to(threads_);
    const ir::Contraction& problem = setup_->problem;
    const auto operand = [&](const ir::Layout& layout, std::size_t number) {
      return Memory(describe(layout, problem.dtype), engine(),
                    buffers[number].data + offsets_[number] * itemsize(problem.dtype));
    };
    calling_onednn([&] {
      const Memory blocked(primitive_.weights, engine(), scratch.data() + pad_bytes_);
      primitive_.run({{DNNL_ARG_SRC, operand(problem.a, 0)},
                      {DNNL_ARG_DIFF_DST, operand(problem.b, 1)},
                      {DNNL_ARG_DIFF_WEIGHTS, blocked}},
                     scratch.data());
      reorder_.run({{DNNL_ARG_FROM, blocked},
                    {DNNL_ARG_TO, Memory(reorder_.result, engine(), buffers[2].data)}},
                   scratch.data());
    });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return pad_bytes_ + primitive_.weights.get_size();
  }
  [[nodiscard]] std::string implementation() const override { return primitive_.implementation; }

 private:
  std::shared_ptr<const Setup> setup_;
  const CachedPrimitive& primitive_;
  const CachedPrimitive& reorder_;
  ir::Dims offsets_;
  int threads_;
  std::size_t pad_bytes_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_weight_gradient_kernel(std::shared_ptr<const Setup> setup,
                                                             ir::Dims offsets, int threads) {
  return std::make_unique<WeightGradientKernel>(std::move(setup), std::move(offsets), threads);
}

}  // namespace lazuli::onednn
