#include "backends/opencl/kernels.hpp"

#include <cstring>
#include <map>

#include "backends/opencl/backend.hpp"
#include "backends/opencl/generate.hpp"
#include "backends/opencl/program.hpp"
#include "backends/opencl/vectors.hpp"
#include "runtime/cached.hpp"
#include "runtime/control_kernel.hpp"
#include "runtime/counters.hpp"
#include "runtime/exchange_kernel.hpp"

namespace lazuli::ocl {

// What all steps with the same source share.
struct CompiledKernel : runtime::Cached {
  // A guess at what a driver keeps for a kernel. None of them says.
  static constexpr std::size_t kDriverBytes = std::size_t{128} << 10;

  explicit CompiledKernel(std::string text)
      : Cached(text.size() + kDriverBytes), source(std::move(text)) {}

  std::string source;
  std::vector<Function> functions;  // One for each launch.
  bool fits = true;  // Whether the device can run groups of the size that they require.
  mutable std::mutex mutex;
};

namespace {

using runtime::Block;
using runtime::Buffer;

class GeneratedKernel final : public runtime::Kernel {
 public:
  GeneratedKernel(Context& context, KernelCode code, std::shared_ptr<const CompiledKernel> compiled)
      : context_(context), code_(std::move(code)), compiled_(std::move(compiled)) {
    code_.helpers = {};
    code_.functions = std::string();
  }

  void run(std::span<const Buffer> buffers, const Block& scratch) const override {
    launch(buffers, scratch, false);
  }

  [[nodiscard]] runtime::Timing run_timed(std::span<const Buffer> buffers,
                                          const Block& scratch) const override {
    return [launched = launch(buffers, scratch, true)] {
      return interval(launched.first, launched.last, launched.enqueued);
    };
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return code_.scratch_bytes; }
  [[nodiscard]] std::string implementation() const override { return code_.implementation; }
  [[nodiscard]] std::string code(runtime::CodeForm form) const override {
    return form == runtime::CodeForm::OpenCl ? compiled_->source : "";
  }

 private:
  using Numbers = detail::SmallVector<std::int64_t, 32>;

  struct Launched {
    runtime::Clock::time_point enqueued;
    Event first;
    Event last;
  };

  [[nodiscard]] Numbers numbers_for(std::span<const Buffer> buffers, int round) const {
    Numbers numbers;
    for (const auto& [kind, value, buffer] : code_.numbers) {
      numbers.push_back(kind == Number::Kind::Round ? round : value);
      if (buffer == ir::kNoBuffer) continue;
      const std::size_t bytes = itemsize(code_.operands[buffer].dtype);
      if (kind == Number::Kind::Start)
        numbers.back() += static_cast<std::int64_t>(buffers[buffer].offset / bytes);
      if (kind == Number::Kind::Element) std::memcpy(&numbers.back(), buffers[buffer].data, bytes);
    }
    return numbers;
  }

  Event launch_once(std::size_t number, int round, std::span<const Buffer> buffers,
                    const Block& scratch, bool is_timed) const {
    const Numbers list = numbers_for(buffers, round);
    const auto numbers = std::as_bytes(std::span(list.data(), list.size()));
    if (code_.spills_numbers) {
      scratch.write(KernelCode::kSpillOffset, numbers.size(),
                    [&](std::span<std::byte> bytes) { std::ranges::copy(numbers, bytes.begin()); });
    }
    const Function& function = compiled_->functions[number];
    const std::scoped_lock lock(compiled_->mutex);
    std::size_t position = 0;
    for (std::size_t k = 0; k < buffers.size(); ++k) {
      if (!code_.operands[k].is_number)
        function.set_argument(position++, memory_of(*buffers[k].block));
    }
    if (code_.scratch_bytes > 0) function.set_argument(position++, memory_of(scratch));
    if (!code_.spills_numbers) function.set_argument(position, numbers.size(), numbers.data());
    const Launch& sizes = code_.launches[number];
    const std::size_t items = sizes.group * sizes.groups;
    return context_.queue().launch(function.handle(), {{&items, 1}, {&sizes.group, 1}}, is_timed);
  }

  Launched launch(std::span<const Buffer> buffers, const Block& scratch, bool is_timed) const {
    if (!code_.lookups.empty())
      check(context_.queue().clear_word(memory_of(scratch)), "clEnqueueFillBuffer");
    Launched launched;
    if (is_timed) launched.enqueued = runtime::Clock::now();
    for (std::size_t i = 0; i < code_.launches.size(); ++i) {
      for (int round = 0; round < code_.launches[i].rounds; ++round) {
        launched.last = launch_once(i, round, buffers, scratch, is_timed);
        if (i > 0) runtime::counters.launches.add();
      }
      if (i == 0) launched.first = launched.last;
    }
    if (!code_.lookups.empty()) check_indices(scratch);
    return launched;
  }

  // The one place where a plan waits for the device.
  void check_indices(const Block& scratch) const {
    Fault fault;
    scratch.read(0, std::as_writable_bytes(std::span(&fault, 1)));
    if (fault.number == 0) return;
    const ir::Access& lookup = code_.lookups.at(fault.number - 1);
    runtime::throw_bad_index(lookup.lookup, fault.index, lookup.lookup_extent, lookup.where);
  }

  Context& context_;
  KernelCode code_;
  std::shared_ptr<const CompiledKernel> compiled_;
};

KernelCode generate(const ir::Plan& plan, const ir::Step& step, const Traits& traits) {
  std::vector<Operand> operands;
  for (const ir::ValueId id : step.buffers) {
    const ir::Slot::Kind kind = plan.slots[id].kind;
    operands.push_back({plan.graph[id].dtype,
                        kind == ir::Slot::Kind::Scalar || kind == ir::Slot::Kind::Constant,
                        operands.size() >= step.first_written});
  }
  return ir::match<KernelCode>(
      step.work,
      [&](const ir::LoopProgram& program) {
        return (program.has_rows() ? write_rows : write_map)(program, std::move(operands), traits);
      },
      [&](const ir::Contraction& product) {
        return write_matmul(product, std::move(operands), traits);
      },
      [](const ir::FusedProduct&) -> KernelCode { internal_error("OpenCL fuses no products"); },
      [](const ir::Attention&) -> KernelCode { internal_error("OpenCL fuses no attention"); },
      [&](const ir::AxisProblem& problem) {
        return write_axis_ops(problem, std::move(operands), traits);
      },
      [](const ir::Exchange&) -> KernelCode { internal_error("an exchange has no OpenCL code"); },
      [](const ir::Control&) -> KernelCode {
        internal_error("the host drives loops and branches");
      });
}

runtime::Key key_of(const std::string& source) {
  runtime::Key key(source.size() / sizeof(std::int64_t) + 1);
  std::memcpy(key.data(), source.data(), source.size());
  return key;
}

Program find_or_build(const Context& context, const std::string& source, std::size_t kernels) {
  const runtime::Clock::time_point start = runtime::Clock::now();
  std::optional<Program> program = Program::find_generated(context, source);
  if (!program) {
    program = Program::build_generated(context, source);
    runtime::counters.compiles.add(kernels);
  }
  runtime::counters.compiles.add_time(start);
  runtime::Recording::add(runtime::kCompileEvent, "opencl", runtime::since(start));
  return std::move(*program);
}

// A driver takes about as long to build many kernels as one, so all that are new share a program.
std::vector<std::shared_ptr<const CompiledKernel>> compile_all(Context& context,
                                                               std::span<const KernelCode> codes) {
  std::vector<std::shared_ptr<const CompiledKernel>> compiled;
  std::map<std::string, std::vector<std::size_t>> missing;
  for (const KernelCode& code : codes) {
    const std::string source = code.source();
    if (!compiled.emplace_back(context.kernels().find(key_of(source))))
      missing[source].push_back(compiled.size() - 1);
  }
  if (missing.empty()) return compiled;

  KernelCode all;
  for (const auto& [source, steps] : missing) {
    all.helpers.add(codes[steps[0]].helpers);
    all.functions += codes[steps[0]].functions;
  }
  const Program program = find_or_build(context, all.source(), missing.size());
  for (const auto& [source, steps] : missing) {
    auto kernel = std::make_shared<CompiledKernel>(source);
    for (const Launch& launch : codes[steps[0]].launches) {
      const Function& function = kernel->functions.emplace_back(program.function(launch.function));
      kernel->fits = kernel->fits && launch.group <= function.max_group(context);
    }
    const auto shared = context.kernels().insert(key_of(source), std::move(kernel));
    for (const std::size_t step : steps) compiled[step] = shared;
  }
  return compiled;
}

}  // namespace

runtime::Kernels compile(const ir::Plan& plan, std::span<const std::size_t> wanted, int device,
                         const runtime::Backend& backend) {
  Context& opened = context(device);
  runtime::Kernels kernels(wanted.size());
  std::vector<KernelCode> codes;
  std::vector<std::size_t> steps;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const auto add_code = [&](const auto& /*work*/) {
      steps.push_back(i);
      codes.push_back(generate(plan, plan.steps[wanted[i]], opened.traits()));
    };
    // `generate` lists the other kinds.
    ir::match<void>(
        plan.steps[wanted[i]].work, add_code,
        [&](const ir::Exchange& exchange) { kernels[i] = runtime::make_exchange_kernel(exchange); },
        [&](const ir::Control& control) {
          kernels[i] = is_loop(control.parts->op)
                           ? runtime::make_stepping_kernel(control, backend, &opened)
                           : runtime::make_branch_kernel(control, backend, &opened);
        });
  }
  auto compiled = compile_all(opened, codes);

  for (std::size_t i = 0; i < codes.size(); ++i) {
    // Only the driver's compiler knows whether a group has enough registers.
    for (Traits smaller = opened.traits(); !compiled[i]->fits && smaller.max_group > 1;) {
      smaller.max_group /= 2;
      codes[i] = generate(plan, plan.steps[wanted[steps[i]]], smaller);
      compiled[i] = compile_all(opened, {&codes[i], 1})[0];
    }
    kernels[steps[i]] = std::make_unique<GeneratedKernel>(opened, std::move(codes[i]), compiled[i]);
  }
  return kernels;
}

}  // namespace lazuli::ocl
