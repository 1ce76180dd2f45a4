#include "backends/numerical/call.hpp"

#include "backends/numerical/fft_lanes.hpp"
#include "runtime/device_run.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::numerical {
namespace {

class CallKernel : public runtime::Kernel {
 public:
  CallKernel(const ir::LibraryCall& call, int threads)
      : call_(is_fourier(call.op) ? make_fft(call, threads, widest_vector_bytes())
                                  : make_matrix_call(call, threads)),
        offsets_(call.offsets) {}

  void run(std::span<const runtime::Buffer> buffers, const runtime::Block& scratch) const override {
    detail::SmallVector<std::byte*, 5> data;
    for (std::size_t i = 0; i < buffers.size(); ++i)
      data.push_back(buffers[i].data + (i < offsets_.size() ? offsets_[i] : 0));
    call_->run(data, scratch.data());
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return call_->scratch_bytes(); }
  [[nodiscard]] std::string implementation() const override { return call_->implementation(); }

 protected:
  std::unique_ptr<Call> call_;
  Shape offsets_;
};

class KernelThroughHost final : public CallKernel {
 public:
  KernelThroughHost(const ir::LibraryCall& call)
      : CallKernel(call, runtime::default_thread_count()), sizes_(ir::bytes_of_one(call)) {
    for (std::size_t& bytes : sizes_) bytes *= call.outer;
  }

  void run(std::span<const runtime::Buffer> buffers,
           const runtime::Block& /*scratch*/) const override {
    runtime::DeviceRun::settle();  // A bad index may have spoilt the operands.
    const runtime::Block scratch(call_->scratch_bytes());
    std::vector<runtime::Block> copies;
    std::vector<std::byte*> data;
    for (const std::size_t bytes : sizes_) data.push_back(copies.emplace_back(bytes).data());
    for (std::size_t i = 0; i < offsets_.size(); ++i)
      buffers[i].block->read(buffers[i].offset + offsets_[i], {data[i], sizes_[i]});
    call_->run(data, scratch.data());
    for (std::size_t i = offsets_.size(); i < buffers.size(); ++i) {
      buffers[i].block->write(buffers[i].offset, sizes_[i], [&](std::span<std::byte> bytes) {
        std::copy_n(data[i], bytes.size(), bytes.data());
      });
    }
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return 0; }
  [[nodiscard]] std::string implementation() const override {
    return "through the host, which waits for the device and copies both ways: " +
           call_->implementation();
  }

 private:
  std::vector<std::size_t> sizes_;
};

}  // namespace

std::unique_ptr<runtime::Kernel> make_kernel(const ir::LibraryCall& call, int threads) {
  return std::make_unique<CallKernel>(call, threads);
}

std::unique_ptr<runtime::Kernel> make_kernel_through_host(const ir::LibraryCall& call) {
  return std::make_unique<KernelThroughHost>(call);
}

}  // namespace lazuli::numerical
