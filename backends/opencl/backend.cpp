// Chooses how an OpenCL device runs each step. There is one method for each kind of work.
#include "backends/opencl/backend.hpp"

#include "backends/opencl/kernels.hpp"
#include "backends/opencl/product_program.hpp"
#include "runtime/exchange_kernel.hpp"

namespace lazuli::ocl {
namespace {

using Choice = std::optional<ir::Choice>;

constexpr ir::Method kLoop{"opencl", "loop"};
constexpr ir::Method kContraction{"opencl", "contraction"};
constexpr ir::Method kAxis{"opencl", "scan, sort or scatter"};

// A work-item of the matmul keeps a block of results in registers, and so reuses what it loads.
// With one row or one column most of a block is idle, and a fused loop is cheaper.
Choice choose_contraction(const ir::Contraction& product) {
  constexpr double kBlockCost = 0.3;
  constexpr std::int64_t kBlockSide = 4;
  if (!supports(product)) return std::nullopt;
  return ir::Choice{kContraction,
                    kBlockCost * (product.convolution ? ir::operation_count(product)
                                                      : ir::padded_operation_count(
                                                            product, kBlockSide, kBlockSide))};
}

class Backend final : public runtime::Backend {
 public:
  Backend(int device, const ir::Thresholds& sizes) : runtime::Backend(1, sizes), device_(device) {}

  [[nodiscard]] Choice choose(const ir::Work& work) const override {
    const auto only = [&](const ir::Method& method) {
      return ir::Choice{method, ir::operation_count(work)};
    };
    return ir::match<Choice>(
        work, [&](const ir::LoopProgram&) { return only(kLoop); },
        [](const ir::Contraction& product) { return choose_contraction(product); },
        [](const ir::FusedProduct&) { return std::nullopt; },
        [](const ir::Attention&) { return std::nullopt; },
        [&](const ir::AxisProblem&) { return only(kAxis); },
        [&](const ir::Exchange&) { return only(runtime::kExchangeMethod); },
        [&](const ir::Control&) { return only(ir::kStepsMethod); });
  }

  [[nodiscard]] std::vector<ir::Method> methods() const override {
    return {kLoop, kContraction, kAxis, runtime::kExchangeMethod, ir::kStepsMethod};
  }

  [[nodiscard]] std::size_t largest_buffer() const override {
    return traits(device_).max_allocation;
  }

  [[nodiscard]] runtime::Kernels compile(const ir::Plan& plan,
                                         std::span<const std::size_t> steps) const override {
    return ocl::compile(plan, steps, device_, *this);
  }

 private:
  int device_;
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int device, const ir::Thresholds& thresholds) {
  return std::make_unique<Backend>(device, thresholds);
}

}  // namespace lazuli::ocl
