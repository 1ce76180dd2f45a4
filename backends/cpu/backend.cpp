#include "backends/cpu/backend.hpp"

#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "runtime/exchange_kernel.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

using Choice = std::optional<ir::Choice>;

constexpr ir::Method kAxisMethod{"host", "scan, sort or scatter"};

// A multiply-add of the generated matmul, beside one of a fused loop. It works in whole blocks, so
// with one row or one column the loop is cheaper.
constexpr double kBlockCost = 0.3;

Choice cheaper(const Choice& a, const Choice& b) { return !a || (b && b->cost < a->cost) ? b : a; }

class Backend final : public runtime::Backend {
 public:
  Backend(const CodeGenerator& generator, const Library* library, int thread_count,
          const ir::Thresholds& sizes)
      : runtime::Backend(thread_count, sizes), generator_(generator), library_(library) {}

  [[nodiscard]] Choice choose(const ir::Work& work) const override {
    return choose_on(threads, work);
  }

  // A float32 band pays only at the library's speed.
  [[nodiscard]] Choice choose_for_tile(const ir::Work& work) const override {
    return ir::match<Choice>(
        work, [&](const ir::LoopProgram&) { return choose_on(1, work); },
        [&](const ir::Contraction& product) {
          return product.dtype == DType::Float32 ? by_library(product, 1) : choose_on(1, work);
        },
        [](const ir::AxisProblem&) { return std::nullopt; },
        [](const ir::Exchange&) { return std::nullopt; });
  }

  void revise_choices(std::span<ir::Step> steps) const override {
    const auto is_long = [&](const ir::Step& step) { return may_start_stepwise(step); };
    if (std::ranges::count_if(steps, is_long) < thresholds.stepwise_loops) return;
    for (ir::Step& step : steps) {
      if (is_long(step)) step.choice.method = stepwise_;
    }
  }

  [[nodiscard]] std::vector<ir::Method> methods() const override {
    std::vector<ir::Method> all{loop_, stepwise_, matmul_, kAxisMethod, runtime::kExchangeMethod};
    if (library_ != nullptr) all.insert(all.end(), {whole_, with_epilogue_});
    return all;
  }

  [[nodiscard]] bool has_fast_float64() const override { return true; }

  // A library would take a busy thread pool for a machine with one core, so only loops are compiled
  // in parallel.
  [[nodiscard]] runtime::Kernels compile(const ir::Plan& plan) const override {
    if (library_ != nullptr) library_->expect(contractions_of(plan));
    runtime::Kernels kernels(plan.steps.size());
    std::vector<std::size_t> loops;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (plan.steps[i].choice.method == loop_) {
        loops.push_back(i);
      } else {
        kernels[i] = compile(plan.steps[i]);
      }
    }
    runtime::parallel_for_each(std::ssize(loops), threads, [&](std::int64_t i, int /*worker*/) {
      kernels[loops[i]] = compile(plan.steps[loops[i]]);
    });
    return kernels;
  }

 private:
  [[nodiscard]] Choice choose_on(int team, const ir::Work& work) const {
    const auto only = [&](const ir::Method& method) {
      return ir::Choice{method, ir::operation_count(work)};
    };
    return ir::match<Choice>(
        work, [&](const ir::LoopProgram&) { return only(loop_); },
        [&](const ir::Contraction& product) {
          return cheaper(by_library(product, team), generated(product));
        },
        [&](const ir::AxisProblem&) { return only(kAxisMethod); },
        [&](const ir::Exchange&) { return only(runtime::kExchangeMethod); });
  }

  [[nodiscard]] Choice generated(const ir::Contraction& product) const {
    if (product.convolution || itemsize(product.dtype) < 4 || !product.post_ops.empty())
      return std::nullopt;
    // The narrowest block that any generator has, so that asking need not start one.
    constexpr std::int64_t kBlockColumns = 4;
    return ir::Choice{matmul_,
                      kBlockCost * ir::padded_operation_count(product, kBlockRows, kBlockColumns)};
  }

  [[nodiscard]] Choice by_library(const ir::Contraction& product, int team) const {
    if (library_ == nullptr) return std::nullopt;
    const ir::Contraction head = library_part(product);
    const auto rest = std::span(product.post_ops).subspan(head.post_ops.size());
    // An epilogue would find its addend overwritten by the product.
    if (std::ranges::any_of(rest, &ir::PostOp::accumulates)) return std::nullopt;
    const std::optional<double> cost = library_->cost(head, team);
    if (!cost) return std::nullopt;
    if (rest.empty()) return ir::Choice{whole_, *cost};
    return ir::Choice{with_epilogue_,
                      *cost + static_cast<double>(ir::element_count(product.shape))};
  }

  [[nodiscard]] ir::Contraction library_part(ir::Contraction product) const {
    const bool is_large = ir::element_count(product.shape) >= thresholds.epilogue_elements;
    product.post_ops.resize(library_->own_post_ops(product, is_large));
    product.operands.resize(std::ranges::count_if(product.post_ops, &ir::PostOp::has_operand));
    return product;
  }

  [[nodiscard]] bool may_start_stepwise(const ir::Step& step) const {
    return ir::match<bool>(
        step.work,
        [&](const ir::LoopProgram& program) {
          return !step.tile && program.instrs.size() >= thresholds.stepwise_instrs &&
                 !program.has_lookup() && !program.has_rows() &&
                 ir::element_count(program.extents()) <= thresholds.stepwise_elements;
        },
        [](const ir::Contraction&) { return false; }, [](const ir::AxisProblem&) { return false; },
        [](const ir::Exchange&) { return false; });
  }

  static std::vector<const ir::Contraction*> contractions_of(const ir::Plan& plan) {
    std::vector<const ir::Contraction*> products;
    for (const ir::Step& step : plan.steps) {
      ir::match<void>(
          step.work, [](const ir::LoopProgram&) {},
          [&](const ir::Contraction& product) { products.push_back(&product); },
          [](const ir::AxisProblem&) {}, [](const ir::Exchange&) {});
    }
    return products;
  }

  [[nodiscard]] KernelPtr compile(const ir::Step& step) const {
    const int team = step.tile ? 1 : threads;
    const ir::Method& method = step.choice.method;
    return ir::match<KernelPtr>(
        step.running_work(),
        [&](const ir::LoopProgram& program) {
          if (method == loop_) return make_loop_kernel(program, generator_, team);
          return make_stepwise_kernel(
              program, generator_, team,
              thresholds.compile_time_per_instr * std::ssize(program.instrs));
        },
        [&](const ir::Contraction& product) {
          if (method == matmul_) return make_matmul_kernel(product, generator_, team);
          if (method == whole_) return library_->compile(product, team);
          const ir::Contraction head = library_part(product);
          return add_epilogue(product, head, library_->compile(head, team), generator_, team);
        },
        [&](const ir::AxisProblem& problem) { return make_axis_kernel(problem, team); },
        [](const ir::Exchange& exchange) { return runtime::make_exchange_kernel(exchange); });
  }

  const CodeGenerator& generator_;
  const Library* library_;
  const ir::Method loop_{generator_.name(), "loop"};
  const ir::Method stepwise_{generator_.name(), "stepwise loop"};
  const ir::Method matmul_{generator_.name(), "matmul"};
  const ir::Method whole_{library_ != nullptr ? library_->name() : "", "contraction"};
  const ir::Method with_epilogue_{whole_.backend, "contraction with a generated epilogue"};
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(const CodeGenerator& generator,
                                               const Library* library, int threads,
                                               const ir::Thresholds& thresholds) {
  return std::make_unique<Backend>(generator, library, threads, thresholds);
}

}  // namespace lazuli::cpu
