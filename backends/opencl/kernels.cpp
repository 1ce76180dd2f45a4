#include "backends/opencl/kernels.hpp"

#include <cstring>
#include <map>

#include "backends/opencl/program.hpp"
#include "runtime/cached.hpp"
#include "runtime/counters.hpp"
#include "runtime/device_run.hpp"

namespace lazuli::ocl {

// What all steps with the same source share.
struct CompiledKernel : runtime::Cached {
  // A guess at what a driver keeps for a kernel. None of them says.
  static constexpr std::size_t kDriverBytes = std::size_t{128} << 10;

  explicit CompiledKernel(std::string text)
      : Cached(text.size() + kDriverBytes), source(std::move(text)) {}

  std::string source;
  std::vector<Function> functions;               // One for each launch.
  std::vector<std::size_t> largest_groups = {};  // Of each function.

  [[nodiscard]] bool fits(const KernelCode& code) const {
    return std::ranges::equal(code.launches, largest_groups, std::less_equal(), &Launch::group);
  }
  mutable std::mutex mutex;
};

namespace {

using runtime::Block;
using runtime::Buffer;
using runtime::DeviceRun;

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

  [[nodiscard]] std::int64_t value_of(const Number& number, std::span<const Buffer> buffers,
                                      int round) const {
    using Kind = Number::Kind;
    const auto element_bytes = [&] { return itemsize(code_.operands[number.buffer].dtype); };
    std::int64_t value = number.value;
    switch (number.kind) {
      case Kind::Fixed:
      case Kind::Workspace: return value;
      case Kind::Start:
        return value + static_cast<std::int64_t>(buffers[number.buffer].offset / element_bytes());
      case Kind::Element:
        std::memcpy(&value, buffers[number.buffer].data, element_bytes());
        return value;
      case Kind::Round: return round;
      case Kind::Gate:
        return static_cast<std::int64_t>(DeviceRun::current()->gate().value_or(SIZE_MAX));
      case Kind::Fault: return static_cast<std::int64_t>(DeviceRun::current()->fault_offset());
      case Kind::Lookups: return DeviceRun::current()->expect(code_.lookups);
    }
    return value;
  }

  Event launch_once(std::size_t number, int round, std::span<const Buffer> buffers,
                    const Block& scratch, bool is_timed) const {
    Numbers list;
    for (const Number& each : code_.numbers) list.push_back(value_of(each, buffers, round));
    const auto numbers = std::as_bytes(std::span(list.data(), list.size()));
    if (code_.spills_numbers) {
      scratch.write(0, numbers.size(),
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
    Launched launched;
    if (is_timed) launched.enqueued = runtime::Clock::now();
    for (std::size_t i = 0; i < code_.launches.size(); ++i) {
      for (int round = 0; round < code_.launches[i].rounds; ++round) {
        launched.last = launch_once(i, round, buffers, scratch, is_timed);
        if (i > 0) runtime::counters.launches.add();
      }
      if (i == 0) launched.first = launched.last;
    }
    return launched;
  }

  Context& context_;
  KernelCode code_;
  std::shared_ptr<const CompiledKernel> compiled_;
};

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
      kernel->largest_groups.push_back(function.max_group(context));
    }
    const auto shared = context.kernels().insert(key_of(source), std::move(kernel));
    for (const std::size_t step : steps) compiled[step] = shared;
  }
  return compiled;
}

}  // namespace

runtime::Kernels compile(const ir::Plan& plan, std::span<const Order> orders, int device) {
  Context& opened = context(device);
  std::vector<KernelCode> codes;
  for (const auto& [step, variant] : orders)
    codes.push_back(generate(plan, *step, opened.traits(), variant));
  auto compiled = compile_all(opened, codes);

  runtime::Kernels kernels;
  for (std::size_t i = 0; i < codes.size(); ++i) {
    // Only the driver's compiler knows whether a group has enough registers.
    for (Traits smaller = opened.traits(); !compiled[i]->fits(codes[i]) && smaller.max_group > 1;) {
      smaller.max_group /= 2;
      codes[i] = generate(plan, *orders[i].step, smaller, {orders[i].variant.is_gated});
      compiled[i] = compile_all(opened, {&codes[i], 1})[0];
    }
    kernels.push_back(std::make_unique<GeneratedKernel>(opened, std::move(codes[i]), compiled[i]));
  }
  return kernels;
}

}  // namespace lazuli::ocl
