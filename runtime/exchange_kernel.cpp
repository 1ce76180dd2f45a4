#include "runtime/exchange_kernel.hpp"

#include <vector>

#include "runtime/communicator.hpp"
#include "runtime/device_run.hpp"

namespace lazuli::runtime {
namespace {

class ExchangeKernel final : public Kernel {
 public:
  explicit ExchangeKernel(ir::Exchange exchange) : exchange_(std::move(exchange)) {}

  void run(std::span<const Buffer> buffers, const Block& /*scratch*/) const override {
    DeviceRun::settle();  // The other ranks must get nothing that a bad index has spoilt.
    Communicator& ranks = communicator();
    const Buffer &operand = buffers[0], &result = buffers[1];
    const std::size_t start = exchange_.offset * itemsize(exchange_.dtype);
    if (exchange_.count == 0) return ranks.run(exchange_, nullptr, nullptr);
    if (result.data != nullptr) return ranks.run(exchange_, operand.data + start, result.data);

    std::vector<std::byte> copy(exchange_.count * itemsize(exchange_.dtype));
    operand.block->read(operand.offset + start, copy);
    result.block->write(
        result.offset, copy.size() * std::max<std::int64_t>(exchange_.ranks, 1),
        [&](std::span<std::byte> bytes) { ranks.run(exchange_, copy.data(), bytes.data()); });
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return 0; }
  [[nodiscard]] std::string implementation() const override {
    return "one message: " + exchange_.summary;
  }

 private:
  ir::Exchange exchange_;
};

}  // namespace

std::unique_ptr<Kernel> make_exchange_kernel(const ir::Exchange& exchange) {
  return std::make_unique<ExchangeKernel>(exchange);
}

}  // namespace lazuli::runtime
