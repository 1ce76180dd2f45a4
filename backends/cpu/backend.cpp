#include "backends/cpu/backend.hpp"

#include <algorithm>
#include <set>

#include "backends/cpu/kernels.hpp"
#include "backends/numerical/call.hpp"
#include "runtime/control_kernel.hpp"
#include "runtime/exchange_kernel.hpp"
#include "runtime/parallel.hpp"

namespace lazuli::cpu {
namespace {

using Choice = std::optional<ir::Choice>;

constexpr ir::Method kAxisMethod{"host", "scan, sort or scatter"};

// Why a product runs on the backend that it does.
constexpr std::string_view kCheaper = "this backend's estimated cost is the lower one";
constexpr std::string_view kPreferred = "the product backend is set to this one";
constexpr std::string_view kOnlyGenerated = "the library has no fast kernel for it";
constexpr std::string_view kOnlyLibrary = "no generated kernel does this work";
constexpr std::string_view kFused = "only generated code fuses this much";

Choice cheaper(const Choice& a, const Choice& b) { return !a || (b && b->cost < a->cost) ? b : a; }

const ir::Contraction* contraction_in(const ir::Work& work) {
  return ir::match<const ir::Contraction*>(
      work, [](const ir::LoopProgram&) { return nullptr; },
      [](const ir::Contraction& product) { return &product; },
      [](const ir::FusedProduct&) { return nullptr; }, [](const ir::Attention&) { return nullptr; },
      [](const ir::AxisProblem&) { return nullptr; }, [](const ir::Segments&) { return nullptr; },
      [](const ir::LibraryCall&) { return nullptr; }, [](const ir::Exchange&) { return nullptr; },
      [](const ir::Control&) { return nullptr; });
}

bool can_generate(const ir::FusedProduct& product) {
  const std::optional<ir::Convolution>& geometry = product.convolution;
  return !geometry || !(geometry->is_transposed || geometry->gives_weights || product.a.program ||
                        !lies_in_buffer(product.b[0], product.dtype));
}

class Backend final : public runtime::Backend {
 public:
  Backend(const CodeGenerator& generator, const Library* library, int thread_count,
          const ir::Thresholds& sizes, Preference preference)
      : runtime::Backend(thread_count, sizes),
        generator_(generator),
        library_(library),
        preference_(preference) {}

  [[nodiscard]] Choice choose(const ir::Work& work) const override {
    return choose_on(threads, work);
  }

  [[nodiscard]] Choice choose_for_tile(const ir::Work& work) const override {
    return ir::match<Choice>(
        work, [&](const ir::LoopProgram&) { return choose_on(1, work); },
        [&](const ir::Contraction&) { return choose_on(1, work); },
        [](const ir::FusedProduct&) { return std::nullopt; },
        [](const ir::Attention&) { return std::nullopt; },
        [&](const ir::AxisProblem&) { return choose_on(1, work); },
        [](const ir::Segments&) { return std::nullopt; },
        [](const ir::LibraryCall&) { return std::nullopt; },
        [](const ir::Exchange&) { return std::nullopt; },
        [](const ir::Control&) { return std::nullopt; });
  }

  void revise_choices(std::span<ir::Step> steps) const override {
    const auto is_long = [&](const ir::Step& step) { return may_start_stepwise(step); };
    if (std::ranges::count_if(steps, is_long) < thresholds.stepwise_loops) return;
    for (ir::Step& step : steps) {
      if (is_long(step)) step.choice.method = stepwise_;
    }
  }

  // Threads that share a short step spend much of it on passing their results to each other.
  [[nodiscard]] bool runs_side_by_side(const ir::Control& one,
                                       const ir::Control& other) const override {
    const auto is_short = [&](const ir::Control& loop) {
      double operations = 0;
      for (const ir::Step& step : loop.parts->plans[0]->steps)
        operations += ir::operation_count(step.work);
      return operations * threads * threads <= thresholds.shared_step_operations &&
             !calls_library(loop);
    };
    return threads > 1 && is_short(one) && is_short(other);
  }

  [[nodiscard]] std::vector<ir::Method> methods() const override {
    std::vector<ir::Method> all{quantized_,
                                loop_,
                                stepwise_,
                                product_,
                                grouped_,
                                winograd_,
                                attention_,
                                kAxisMethod,
                                runtime::kExchangeMethod,
                                in_registers_,
                                ir::kStepsMethod,
                                segments_,
                                numerical::kFftMethod,
                                numerical::kLapackMethod};
    if (library_ != nullptr) all.insert(all.end(), {whole_, with_epilogue_});
    return all;
  }

  [[nodiscard]] std::optional<double> cycles(const ir::LoopProgram& program) const override {
    return design_loop(program, generator_.vector_bytes()).tiling.cycles;
  }

  [[nodiscard]] bool sorts_values() const override { return true; }

  [[nodiscard]] bool sums_segments() const override { return true; }

  [[nodiscard]] bool runs_scalar_programs() const override { return true; }

  [[nodiscard]] bool turns_results() const override { return true; }

  [[nodiscard]] bool has_fast_float64() const override { return true; }

  [[nodiscard]] bool fuses_products() const override { return preference_ != Preference::Library; }

  // A library would take a busy thread pool for a machine with one core, so only generated code is
  // compiled in parallel.
  [[nodiscard]] runtime::Kernels compile(const ir::Plan& plan,
                                         std::span<const std::size_t> steps) const override {
    runtime::Kernels kernels(steps.size());
    const auto step = [&](std::size_t i) -> const ir::Step& { return plan.steps[steps[i]]; };
    std::vector<std::size_t> generated, others;
    std::vector<const ir::Contraction*> for_library;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      const ir::Method& method = step(i).choice.method;
      (method.backend == generator_.name() && method != stepwise_ ? generated : others)
          .push_back(i);
      if (method == whole_ || method == with_epilogue_)
        for_library.push_back(contraction_in(step(i).work));
    }
    if (!for_library.empty()) library_->expect(for_library);
    for (const std::size_t i : others) kernels[i] = compile(plan, step(i));
    runtime::parallel_for_each(std::ssize(generated), threads, [&](std::int64_t i, int /*worker*/) {
      kernels[generated[i]] = compile(plan, step(generated[i]));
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
        [&](const ir::Contraction& product) { return choose_backend(product, team); },
        [&](const ir::FusedProduct& product) {
          Choice choice = generated(product);
          if (choice) choice->reason = kFused;
          return choice;
        },
        [&](const ir::Attention& attention) {
          const std::optional<double> cost = attention_cost(attention);
          return cost ? Choice({attention_, *cost, kFused}) : std::nullopt;
        },
        [&](const ir::AxisProblem&) { return only(kAxisMethod); },
        [&](const ir::Segments&) { return only(segments_); },
        [&](const ir::LibraryCall& call) { return only(numerical::method_of(call)); },
        [&](const ir::Exchange&) { return only(runtime::kExchangeMethod); },
        [&](const ir::Control& control) {
          return only(control.parts->program ? in_registers_ : ir::kStepsMethod);
        });
  }

  [[nodiscard]] Choice choose_backend(const ir::Contraction& product, int team) const {
    const auto because = [](Choice choice, std::string_view reason) {
      if (choice) choice->reason = reason;
      return choice;
    };
    const Choice own = generated(ir::fused_form(product));
    if (library_ == nullptr) return own;
    if (!own) return because(by_library(product, team), kOnlyLibrary);
    if (preference_ == Preference::Generated) return because(own, kPreferred);
    if (preference_ == Preference::Library) {
      if (const Choice choice = by_library(product, team)) return because(choice, kPreferred);
      // If it can run the bare product, the passes should copy an operand or drop a post-op.
      ir::Contraction bare{product.dtype,
                           product.shape,
                           ir::Layout::row_major(product.a.shape),
                           ir::Layout::row_major(product.b.shape),
                           {},
                           {},
                           product.convolution};
      return by_library(bare, team) ? std::nullopt : because(own, kOnlyGenerated);
    }
    // Asking the library takes far longer than planning all the rest.
    if (own->cost <= library_->least_cost(product)) return because(own, kCheaper);
    const Choice other = by_library(product, team);
    return because(cheaper(own, other), other ? kCheaper : kOnlyGenerated);
  }

  [[nodiscard]] Choice generated(const ir::FusedProduct& product) const {
    if (product.is_quantized) {
      const std::optional<double> cost = quantized_cost(product, generator_);
      return cost ? Choice({quantized_, *cost}) : std::nullopt;
    }
    if (!can_generate(product) || (product.feeder && !can_generate(*product.feeder)))
      return std::nullopt;
    const int vector_bytes = generator_.vector_bytes();
    if (product.feeder) {
      const std::optional<double> cost = grouped_cost(product, vector_bytes);
      return cost ? Choice({grouped_, *cost}) : std::nullopt;
    }
    Choice best = ir::Choice{product_, product_cost(ProductForm(product), vector_bytes)};
    if (const auto cost = grouped_cost(product, vector_bytes))
      best = cheaper(best, ir::Choice{grouped_, *cost});
    if (const auto cost = winograd_cost(product, vector_bytes, thresholds))
      best = cheaper(best, ir::Choice{winograd_, *cost});
    return best;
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
                 !program.has_lookup() && !program.has_rows() && !program.has_fold() &&
                 ir::element_count(program.extents()) <= thresholds.stepwise_elements;
        },
        [](const ir::Contraction&) { return false; }, [](const ir::FusedProduct&) { return false; },
        [](const ir::Attention&) { return false; }, [](const ir::AxisProblem&) { return false; },
        [](const ir::Segments&) { return false; }, [](const ir::LibraryCall&) { return false; },
        [](const ir::Exchange&) { return false; }, [](const ir::Control&) { return false; });
  }

  [[nodiscard]] KernelPtr generate(ir::FusedProduct product, const ir::Method& method,
                                   int team) const {
    const Machine machine{generator_.vector_bytes(), team, thresholds.split_depth};
    if (method == quantized_) return make_quantized_kernel(std::move(product), generator_, team);
    if (method == grouped_) return make_grouped_kernel(std::move(product), generator_, team);
    if (method == winograd_) return make_winograd_kernel(std::move(product), generator_, machine);
    return make_product_kernel(std::move(product), generator_, machine);
  }

  // In a band, it is all the steps that push each other's data out of the cache.
  static Spills spills_of(const ir::Plan& plan, const ir::Step& step) {
    if (!step.tile) {
      const bool is_large = exceeds_cache(footprint(*ir::loop_in(step.work)));
      return {is_large, is_large};
    }
    const auto bytes_of = [&](const auto& values) {
      double bytes = 0;
      for (const ir::ValueId id : values) {
        if (plan.slots[id].kind != ir::Slot::Kind::Private)
          bytes += static_cast<double>(plan.graph[id].bytes());
      }
      return bytes;
    };
    const ir::Band& band = plan.band_of(step);
    std::set<ir::ValueId> touched;
    for (int i = band.first; i <= band.last; ++i)
      touched.insert(plan.steps[i].buffers.begin(), plan.steps[i].buffers.end());
    const double bytes = bytes_of(touched);
    if (!exceeds_cache(bytes)) return {};
    const std::span buffers(step.buffers);
    return {8 * bytes_of(buffers.first(step.first_written)) > bytes,
            std::ranges::none_of(buffers.subspan(step.first_written), [&](ir::ValueId id) {
              return plan.slots[id].kind == ir::Slot::Kind::Private;
            })};
  }

  [[nodiscard]] bool calls_library(const ir::Control& control) const {
    return std::ranges::any_of(control.parts->plans, [&](const auto& body) {
      return std::ranges::any_of(body->steps, [&](const ir::Step& step) {
        if (const ir::LibraryCall* call = ir::library_call_in(step.work))
          return numerical::shares_one_matrix(*call, threads);
        const ir::Control* inner = ir::control_in(step.work);
        return inner != nullptr ? calls_library(*inner)
                                : step.choice.method.backend == whole_.backend;
      });
    });
  }

  [[nodiscard]] KernelPtr compile(const ir::Plan& plan, const ir::Step& step) const {
    const int team = step.tile ? 1 : threads;
    const ir::Method& method = step.choice.method;
    return ir::match<KernelPtr>(
        step.running_work(),
        [&](const ir::LoopProgram& program) {
          if (method == loop_)
            return make_loop_kernel(design_loop(program, generator_.vector_bytes()), generator_,
                                    team, spills_of(plan, step));
          return make_stepwise_kernel(
              program, generator_, team,
              thresholds.compile_time_per_instr * std::ssize(program.instrs));
        },
        [&](const ir::Contraction& product) {
          if (method == whole_) return library_->compile(product, team);
          if (method != with_epilogue_) return generate(ir::fused_form(product), method, team);
          const ir::Contraction head = library_part(product);
          return add_epilogue(product, head, library_->compile(head, team), generator_, team);
        },
        [&](const ir::FusedProduct& product) { return generate(product, method, team); },
        [&](const ir::Attention& attention) {
          return make_attention_kernel(attention, generator_, team);
        },
        [&](const ir::AxisProblem& problem) { return make_axis_kernel(problem, team); },
        [&](const ir::Segments& work) { return make_segments_kernel(work, generator_, team); },
        [&](const ir::LibraryCall& call) { return numerical::make_kernel(call, team); },
        [](const ir::Exchange& exchange) { return runtime::make_exchange_kernel(exchange); },
        [&](const ir::Control& control) {
          if (method == in_registers_) return make_register_kernel(control, generator_, team);
          if (!is_loop(control.parts->op))
            return runtime::make_branch_kernel(control, *this, nullptr);
          return runtime::make_stepping_kernel(control, *this, nullptr,
                                               {make_sweep(control, generator_, team, thresholds),
                                                calls_library(control) ? 1 : team});
        });
  }

  const CodeGenerator& generator_;
  const Library* library_;
  Preference preference_;
  const ir::Method loop_{generator_.name(), "loop"};
  const ir::Method stepwise_{generator_.name(), "stepwise loop"};
  const ir::Method in_registers_{generator_.name(), "loop in registers"};
  const ir::Method segments_{generator_.name(), "segment sum"};
  const ir::Method product_{generator_.name(), "product"};
  const ir::Method quantized_{generator_.name(), "quantised product"};
  const ir::Method grouped_{generator_.name(), "grouped convolution"};
  const ir::Method winograd_{generator_.name(), "Winograd convolution"};
  const ir::Method attention_{generator_.name(), "attention"};
  const ir::Method whole_{library_ != nullptr ? library_->name() : "", "contraction"};
  const ir::Method with_epilogue_{whole_.backend, "contraction with a generated epilogue"};
};

}  // namespace

std::unique_ptr<runtime::Backend> make_backend(const CodeGenerator& generator,
                                               const Library* library, int threads,
                                               const ir::Thresholds& thresholds,
                                               Preference preference) {
  return std::make_unique<Backend>(generator, library, threads, thresholds, preference);
}

}  // namespace lazuli::cpu
