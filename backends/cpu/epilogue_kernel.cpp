// Runs a contraction's last post-ops as generated code, in place on the result of the others.
#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "ir/instr_builder.hpp"
#include "ir/message.hpp"

namespace lazuli::cpu {
namespace {

// Its buffers are its own operands, the result to read, and the result to write.
ir::LoopProgram epilogue_program(const ir::Contraction& whole, const ir::Contraction& head) {
  ir::LoopProgram program;
  std::vector<ir::Layout> layouts(whole.operands.begin() + std::ssize(head.operands),
                                  whole.operands.end());
  layouts.insert(layouts.end(), 2, ir::Layout::row_major(whole.shape));
  int buffer = 0;
  for (const ir::Layout& layout : layouts) program.accesses.push_back({buffer++, layout.offset});

  // All are row-major, so neighbouring axes merge if the same operands move along both.
  const auto movers = [&](std::size_t axis) {
    std::vector<bool> moves;
    for (const ir::Layout& layout : layouts) moves.push_back(layout.shape[axis] > 1);
    return moves;
  };
  std::vector<bool> previous;
  for (std::size_t axis = 0; axis < whole.shape.size(); ++axis) {
    if (whole.shape[axis] == 1) continue;
    if (std::exchange(previous, movers(axis)) != movers(axis)) {
      program.axes.emplace_back();
      for (ir::Access& access : program.accesses) access.strides.push_back(0);
    }
    program.axes.back().extent *= whole.shape[axis];
    for (std::size_t i = 0; i < layouts.size(); ++i)
      program.accesses[i].strides.back() = layouts[i].moving_strides()[axis];
  }

  ir::InstrBuilder builder(program);
  const int result = buffer - 2;
  const ir::InstrId value = builder.apply_post_ops(
      builder.load(result, whole.dtype), std::span(whole.post_ops).subspan(head.post_ops.size()),
      [&](int operand) { return builder.load(operand, whole.dtype); });
  program.stores.push_back({value, result + 1});
  return program;
}

class EpilogueKernel final : public runtime::Kernel {
 public:
  EpilogueKernel(const ir::Contraction& whole, const ir::Contraction& head, KernelPtr product,
                 const CodeGenerator& generator, int threads)
      : product_(std::move(product)),
        epilogue_(make_loop_kernel(epilogue_program(whole, head), generator, threads)),
        product_reads_(2 + head.operands.size()),
        first_(whole.post_ops[head.post_ops.size()].op) {}

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    std::vector<runtime::Buffer> own(buffers.begin(), buffers.begin() + product_reads_);
    own.push_back(buffers.back());
    product_->run(own, scratch);
    own.assign(buffers.begin() + product_reads_, buffers.end());
    own.push_back(buffers.back());
    epilogue_->run(own, scratch);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return std::max(product_->scratch_bytes(), epilogue_->scratch_bytes());
  }
  [[nodiscard]] bool asks_storage_for(std::size_t buffer) const override {
    return product_->asks_storage_for(buffer);
  }
  [[nodiscard]] std::string implementation() const override {
    return cat(product_->implementation(), ", then generated code from ", info(first_).name, " on");
  }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return epilogue_->code(form);
  }

 private:
  KernelPtr product_;
  KernelPtr epilogue_;
  std::size_t product_reads_;
  ir::Op first_;
};

}  // namespace

KernelPtr add_epilogue(const ir::Contraction& whole, const ir::Contraction& head, KernelPtr product,
                       const CodeGenerator& generator, int threads) {
  return std::make_unique<EpilogueKernel>(whole, head, std::move(product), generator, threads);
}

}  // namespace lazuli::cpu
