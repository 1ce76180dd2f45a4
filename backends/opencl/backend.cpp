// Chooses how an OpenCL device runs each step. There is one method for each kind of work.
#include "backends/opencl/backend.hpp"

#include <algorithm>

#include "backends/numerical/call.hpp"
#include "backends/opencl/attention_form.hpp"
#include "backends/opencl/gates.hpp"
#include "backends/opencl/kernels.hpp"
#include "backends/opencl/tuning.hpp"
#include "runtime/control_kernel.hpp"
#include "runtime/exchange_kernel.hpp"

namespace lazuli::ocl {
namespace {

using Choice = std::optional<ir::Choice>;

constexpr ir::Method kLoop{"opencl", "loop"};
constexpr ir::Method kContraction{"opencl", "contraction"};
constexpr ir::Method kAxis{"opencl", "scan, sort or scatter"};
constexpr ir::Method kAttention{"opencl", "attention"};

// A work-item of the matmul keeps a block of results in registers, and so reuses what it loads.
constexpr double kBlockCost = 0.3;

// The program of a factor runs once for each tile that reads it. A conversion saves more in loads
// than it costs.
double factor_cost(const ir::Factor& factor, std::int64_t other_side) {
  constexpr std::int64_t kTileSide = 64;
  if (!factor.program) return 0;
  double operations = 0;
  for (const ir::Instr& instr : factor.program->instrs) {
    if (instr.kind == ir::Instr::Kind::Apply && instr.op != ir::Op::Cast)
      operations += info(instr.op).cost;
  }
  return kBlockCost * operations *
         static_cast<double>(ir::element_count(factor.layout.shape) *
                             ir::ceil_div(other_side, kTileSide));
}

// With one row or one column most of a block is idle, and a fused loop is cheaper.
Choice choose_product(const ir::FusedProduct& product) {
  constexpr std::int64_t kBlockSide = 4;
  constexpr std::int64_t kFewestOutputs = 5;  // Of a group. With fewer, a tile is nearly empty.
  const std::optional<ir::Convolution>& geometry = product.convolution;
  if (product.b.size() > 1 || product.feeder ||
      (geometry && (geometry->is_transposed || geometry->gives_weights)))
    return std::nullopt;
  const auto [rows, columns, depth, batch, taps] = extents_of(product);
  if (geometry && columns < kFewestOutputs) return std::nullopt;
  const double multiplies = static_cast<double>(batch * ir::round_up(rows, kBlockSide)) *
                            static_cast<double>(ir::round_up(columns, kBlockSide)) *
                            static_cast<double>(depth * taps);
  return ir::Choice{kContraction, kBlockCost * multiplies + factor_cost(product.a, columns * taps) +
                                      factor_cost(product.b[0], rows)};
}

class Backend final : public runtime::Backend {
 public:
  Backend(int device, const ir::Thresholds& sizes, bool is_gated = false)
      : runtime::Backend(1, sizes), device_(device), is_gated_(is_gated) {}

  [[nodiscard]] Choice choose(const ir::Work& work) const override {
    const auto only = [&](const ir::Method& method) {
      return ir::Choice{method, ir::operation_count(work)};
    };
    return ir::match<Choice>(
        work, [&](const ir::LoopProgram&) { return only(kLoop); },
        [](const ir::Contraction& product) {
          // `legalize` then widens it, and makes it a loop.
          const bool is_thin_half = ir::is_half(product.dtype) && !product.convolution &&
                                    (product.rows() == 1 || product.columns() == 1);
          return is_thin_half ? std::nullopt : choose_product(ir::fused_form(product));
        },
        [](const ir::FusedProduct& product) {
          Choice choice = choose_product(product);
          if (choice) choice->cost += ir::operation_count(product.epilogue);
          return choice;
        },
        [&](const ir::Attention& attention) {
          const double large =
              std::min(thresholds.streamed_score_bytes, static_cast<double>(largest_buffer()) / 4);
          return attention_form(attention, traits(device_), large) ? Choice(only(kAttention))
                                                                   : std::nullopt;
        },
        [&](const ir::AxisProblem&) { return only(kAxis); },
        [](const ir::Segments&) { return std::nullopt; },
        [&](const ir::LibraryCall& call) { return only(numerical::method_of(call)); },
        [&](const ir::Exchange&) { return only(runtime::kExchangeMethod); },
        [&](const ir::Control&) { return only(ir::kStepsMethod); });
  }

  [[nodiscard]] std::vector<ir::Method> methods() const override {
    return {kLoop,
            kContraction,
            kAttention,
            kAxis,
            runtime::kExchangeMethod,
            ir::kStepsMethod,
            numerical::kFftMethod,
            numerical::kLapackMethod};
  }

  [[nodiscard]] bool fuses_products() const override { return true; }
  [[nodiscard]] bool has_float64() const override { return traits(device_).has_double; }

  [[nodiscard]] std::size_t largest_buffer() const override {
    return traits(device_).max_allocation;
  }

  [[nodiscard]] runtime::Kernels compile(const ir::Plan& plan,
                                         std::span<const std::size_t> steps) const override {
    runtime::Kernels kernels(steps.size());
    std::vector<Order> orders;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const ir::Step& step = plan.steps[steps[i]];
      // `generate` lists the other kinds.
      ir::match<void>(
          step.work,
          [&](const auto& /*work*/) {
            orders.push_back({&step, {is_gated_, tuned_tiles(plan, step, traits(device_))}});
          },
          [&](const ir::LibraryCall& call) {
            kernels[i] = numerical::make_kernel_through_host(call);
          },
          [&](const ir::Exchange& exchange) {
            kernels[i] = runtime::make_exchange_kernel(exchange);
          },
          [&](const ir::Control& control) { kernels[i] = make_control_kernel(control); });
    }
    for (const runtime::SharedKernel& kernel : ocl::compile(plan, orders, device_))
      *std::ranges::find(kernels, nullptr, &runtime::SharedKernel::get) = kernel;
    return kernels;
  }

  [[nodiscard]] std::string tuning_name(const ir::Plan& plan, const ir::Step& step) const override {
    return ocl::tuning_name(plan, step);
  }
  [[nodiscard]] std::pair<Trial, Trial> tune(const ir::Plan& plan,
                                             const ir::Step& step) const override {
    return ocl::tune(plan, step, device_);
  }

 private:
  [[nodiscard]] runtime::SharedKernel make_control_kernel(const ir::Control& control) const {
    Context& opened = context(device_);
    const Gates* gates = runtime::suits_gates(*control.parts) ? &opened.gates() : nullptr;
    const Backend inner(device_, thresholds, is_gated_ || gates != nullptr);
    return is_loop(control.parts->op)
               ? runtime::make_stepping_kernel(control, inner, &opened, {.gates = gates})
               : runtime::make_branch_kernel(control, inner, &opened, gates);
  }

  int device_;
  bool is_gated_;  // Its kernels may run behind a gate.
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(int device, const ir::Thresholds& thresholds) {
  return std::make_unique<Backend>(device, thresholds);
}

}  // namespace lazuli::ocl
