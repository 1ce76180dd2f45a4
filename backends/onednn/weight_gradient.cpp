// The gradient of a convolution's weights. oneDNN writes it in a layout of its own, in the scratch
// memory, and a reorder makes that row-major.
#include <unordered_map>

#include "backends/onednn/primitive.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::onednn {
namespace {

using Memory = dnnl::memory;

class WeightGradientKernel final : public runtime::Kernel {
 public:
  WeightGradientKernel(Choice choice, int threads)
      : problem_(std::move(choice.problem)),
        primitive_(std::move(choice.packed.value())),
        threads_(threads),
        pad_bytes_(
            ir::round_up(primitive_.description().scratchpad_desc().get_size(), ir::kLineBytes)) {}

  // Its threads wait for each other, so it always gets as many as it was made for.
  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    const runtime::LibraryThreads threads(threads_);
    const dnnl::primitive_desc_base& description = primitive_.description();
    const auto operand = [&](const ir::Layout& layout, const runtime::Buffer& buffer) {
      return Memory(describe(layout, problem_.dtype), engine(),
                    buffer.data + layout.offset * itemsize(problem_.dtype));
    };
    calling_onednn([&] {
      dnnl::stream stream(engine());
      Memory blocked(description.diff_weights_desc(0), engine(), scratch.data() + pad_bytes_);
      Memory result = operand(*in_weight_order(ir::Layout::row_major(problem_.shape)), buffers[2]);
      primitive_.get().execute(
          stream,
          {{DNNL_ARG_SRC, operand(problem_.a, buffers[0])},
           {DNNL_ARG_DIFF_DST, operand(problem_.b, buffers[1])},
           {DNNL_ARG_DIFF_WEIGHTS, blocked},
           {DNNL_ARG_SCRATCHPAD, Memory(description.scratchpad_desc(), engine(), scratch.data())}});
      dnnl::reorder(blocked, result).execute(stream, blocked, result);
      stream.wait();
    });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return pad_bytes_ + primitive_.description().diff_weights_desc(0).get_size();
  }
  [[nodiscard]] std::string backend() const override { return "onednn"; }
  [[nodiscard]] std::string implementation() const override {
    return primitive_.description().impl_info_str();
  }

 private:
  ir::Contraction problem_;
  LazyPrimitive primitive_;
  int threads_;
  std::size_t pad_bytes_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_weight_gradient_kernel(Choice choice, int threads) {
  return std::make_unique<WeightGradientKernel>(std::move(choice), threads);
}

}  // namespace lazuli::onednn
