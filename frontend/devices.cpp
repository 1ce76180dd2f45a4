#include "frontend/devices.hpp"

#include <charconv>
#include <ostream>

#include "backends/host/backend.hpp"
#include "backends/llvm/backend.hpp"
#include "backends/onednn/backend.hpp"
#include "backends/opencl/backend.hpp"
#include "frontend/record.hpp"
#include "lazuli/eval.hpp"
#include "lazuli/settings.hpp"
#include "runtime/parallel.hpp"

namespace lazuli {
namespace frontend {
namespace {

constexpr bool kWithLlvm = LAZULI_WITH_LLVM;
constexpr bool kWithOneDnn = LAZULI_WITH_ONEDNN;
constexpr bool kWithOpenCl = LAZULI_WITH_OPENCL;

bool is_opencl(Device device) { return Access::id(device) >= 0; }

// oneDNN where it is fast, and generated code for all else.
class Cpu final : public Backends {
 public:
  explicit Cpu(int threads) : threads_(threads) {}

  [[nodiscard]] ir::Support supports(const ir::Contraction& problem) const override {
    if constexpr (kWithOneDnn) {
      const std::optional<ir::Contraction> head = before_epilogue(problem);
      // An epilogue finds its addend overwritten by the product.
      if (head && accumulations(*head) < accumulations(problem)) return ir::Support::None;
      if (head || onednn::supports(problem, threads_)) return ir::Support::Library;
    }
    if constexpr (kWithLlvm) {
      return jit::supports(problem) ? ir::Support::Generated : ir::Support::None;
    }
    refuse();
  }

  [[nodiscard]] runtime::Kernels compile(const ir::Plan& plan) const override {
    if constexpr (kWithOneDnn) onednn::keep_room_for(plan);
    runtime::Kernels kernels(plan.steps.size());
    // oneDNN would take a busy team for a machine with one core, so only loops compile side by
    // side.
    std::vector<std::size_t> loops;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (std::holds_alternative<ir::LoopProgram>(plan.steps[i].work)) {
        loops.push_back(i);
      } else {
        kernels[i] = compile(plan.steps[i]);
      }
    }
    start_long_programs(plan, loops, kernels);
    runtime::parallel_for_each(std::ssize(loops), threads_, [&](std::int64_t i, int /*worker*/) {
      kernels[loops[i]] = compile(plan.steps[loops[i]]);
    });
    return kernels;
  }

  [[nodiscard]] bool runs_as_tile(const ir::Contraction& problem) const override {
    return Cpu(1).supports(problem) >=
           (problem.dtype == DType::Float32 ? ir::Support::Library : ir::Support::Generated);
  }
  [[nodiscard]] bool has_fast_float64() const override { return true; }
  [[nodiscard]] int workers() const override { return threads_; }

  [[nodiscard]] std::string_view generator() const override { return "llvm"; }
  [[nodiscard]] std::string_view line_backend() const override { return host::kName; }

 private:
  [[noreturn]] static void refuse() {
    Site{"eval"}.fail("this lazuli was built without LAZULI_WITH_LLVM, which the cpu device needs");
  }

  static std::ptrdiff_t accumulations(const ir::Contraction& problem) {
    return std::ranges::count(problem.post_ops, true, &ir::PostOp::accumulates);
  }

  // oneDNN's part, where generated code is faster or more accurate at the last post-ops.
  [[nodiscard]] std::optional<ir::Contraction> before_epilogue(
      [[maybe_unused]] const ir::Contraction& problem) const {
    if constexpr (kWithOneDnn && kWithLlvm) {
      std::optional<ir::Contraction> head = onednn::before_slow_post_ops(problem);
      if (head && onednn::supports(*head, threads_)) return head;
    }
    return std::nullopt;
  }

  // One long kernel compiles in tens of milliseconds. Many would keep the first result waiting.
  void start_long_programs([[maybe_unused]] const ir::Plan& plan,
                           [[maybe_unused]] std::vector<std::size_t>& loops,
                           [[maybe_unused]] runtime::Kernels& kernels) const {
    if constexpr (kWithLlvm) {
      constexpr int kMany = 4;
      const auto program = [&](std::size_t i) -> const ir::LoopProgram& {
        return std::get<ir::LoopProgram>(plan.steps[i].work);
      };
      const auto is_long = [&](std::size_t i) {
        return !plan.steps[i].tile && jit::may_start_stepwise(program(i));
      };
      if (std::ranges::count_if(loops, is_long) < kMany) return;
      for (const std::size_t i : loops) {
        if (is_long(i)) kernels[i] = jit::start_stepwise(program(i), threads_);
      }
      std::erase_if(loops, is_long);
    }
  }

  [[nodiscard]] std::unique_ptr<runtime::Kernel> compile(const ir::Step& step) const {
    return step.tile ? Cpu(1).compile(step.tile->work) : compile(step.work);
  }

  [[nodiscard]] std::unique_ptr<runtime::Kernel> compile(const ir::Work& work) const {
    if (const auto* exchange = std::get_if<ir::Exchange>(&work))
      return host::make_kernel(*exchange);
    if (const auto* lines = std::get_if<ir::LineProblem>(&work))
      return host::make_kernel(*lines, threads_);
    [[maybe_unused]] const auto* matmul = std::get_if<ir::Contraction>(&work);
    if constexpr (kWithOneDnn && kWithLlvm) {
      const auto head = matmul ? before_epilogue(*matmul) : std::nullopt;
      if (head && accumulations(*head) == accumulations(*matmul))
        return jit::add_epilogue(*matmul, *head, onednn::compile(*head, threads_), threads_);
    }
    if constexpr (kWithOneDnn) {
      if (matmul && onednn::supports(*matmul, threads_)) return onednn::compile(*matmul, threads_);
    }
    if constexpr (kWithLlvm) {
      if (matmul) return jit::compile_matmul(*matmul, threads_);
      return jit::compile_loop(std::get<ir::LoopProgram>(work), threads_);
    }
    refuse();
  }

  int threads_;
};

template <bool kIsBuilt = kWithOpenCl>  // A template, so that nothing links to it otherwise.
class OpenCl final : public Backends {
 public:
  explicit OpenCl(int number) : number_(number) {}

  [[nodiscard]] ir::Support supports(const ir::Contraction& problem) const override {
    return ocl::supports(problem) ? ir::Support::Generated : ir::Support::None;
  }
  [[nodiscard]] runtime::Kernels compile(const ir::Plan& plan) const override {
    runtime::Kernels kernels = ocl::compile(plan, number_);
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (const auto* exchange = std::get_if<ir::Exchange>(&plan.steps[i].work))
        kernels[i] = host::make_kernel(*exchange);
    }
    return kernels;
  }
  [[nodiscard]] std::size_t largest_buffer() const override {
    return ocl::traits(number_).max_allocation;
  }
  [[nodiscard]] std::string_view generator() const override { return "opencl"; }

 private:
  int number_;
};

Device opencl_device(std::string_view what, int number) {
  if constexpr (kWithOpenCl) {
    const int count = ocl::device_count();
    if (number >= 0 && number < count) return Access::opencl_device(number);
    if (count == 0) {
      Site{what}.fail(
          "no OpenCL 1.2 device was found. Install the driver of your GPU, with its OpenCL part; "
          "or, to run OpenCL on the CPU, PoCL (pocl-opencl-icd on Debian, pocl-cpu on "
          "conda-forge)");
    }
    Site{what}.fail("there is no device opencl:", number, "; the last is opencl:", count - 1);
  }
  Site{what}.fail("this lazuli was built without LAZULI_WITH_OPENCL, which opencl:", number,
                  " needs");
}

}  // namespace

std::unique_ptr<Backends> backends_of([[maybe_unused]] Device device, int threads) {
  if constexpr (kWithOpenCl) {
    if (is_opencl(device)) return std::make_unique<OpenCl<>>(Access::id(device));
    if (!kWithLlvm && device == Device::reference()) return std::make_unique<OpenCl<>>(0);
  }
  return std::make_unique<Cpu>(threads);
}

runtime::Accelerator* place_of([[maybe_unused]] Device device) {
  if constexpr (kWithOpenCl) {
    if (is_opencl(device)) return &ocl::accelerator(Access::id(device));
  }
  return nullptr;
}

DType widest_float([[maybe_unused]] Device device) {
  if constexpr (kWithOpenCl) {
    if (is_opencl(device) && !ocl::traits(Access::id(device)).has_double) return DType::Float32;
  }
  return DType::Float64;
}

Device first_device() { return kWithOpenCl && !kWithLlvm ? Device::opencl() : Device::cpu(); }

Device device_named(std::string_view what, std::string_view name) {
  if (name == "cpu") return Device::cpu();
  if (name == "reference") return Device::reference();
  if (name == "opencl") return opencl_device(what, 0);
  if (constexpr std::string_view kPrefix = "opencl:"; name.starts_with(kPrefix)) {
    int number = 0;
    const auto [end, error] = std::from_chars(name.begin() + kPrefix.size(), name.end(), number);
    if (error == std::errc() && end == name.end()) return opencl_device(what, number);
  }
  Site{what}.fail("there is no device \"", name,
                  "\"; the names are cpu, opencl, opencl:N and reference");
}

std::vector<runtime::Pool*> pools() {
  std::vector<runtime::Pool*> all;
  if constexpr (kWithOpenCl) all = ocl::pools();
  all.push_back(&runtime::host_pool());
  return all;
}

void clear_kernel_caches() {
  if constexpr (kWithLlvm) jit::clear_kernel_cache();
  if constexpr (kWithOneDnn) onednn::clear_caches();
  if constexpr (kWithOpenCl) ocl::clear_kernel_caches();
}

}  // namespace frontend

using namespace frontend;

Device Device::opencl(int number) { return opencl_device("Device::opencl", number); }
Device Device::from_name(std::string_view name) { return device_named("Device::from_name", name); }

std::string Device::name() const {
  return is_opencl(*this) ? cat("opencl:", id_) : id_ == kCpu ? "cpu" : "reference";
}

std::string Device::description() const {
  if (id_ == kReference) return "a plain interpreter, to check other devices against";
  if constexpr (kWithOpenCl) {
    if (is_opencl(*this)) return ocl::traits(id_).description();
  }
  std::string text = cat(thread_count(), thread_count() == 1 ? " thread" : " threads");
  if constexpr (kWithLlvm) text += "; " + jit::version();
  if constexpr (kWithOneDnn) text += "; " + onednn::version();
  return text;
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

std::vector<Device> all_devices() {
  std::vector<Device> devices;
  if constexpr (kWithLlvm) devices.push_back(Device::cpu());
  if constexpr (kWithOpenCl) {
    for (int i = 0; i < ocl::device_count(); ++i) devices.push_back(Access::opencl_device(i));
  }
  devices.push_back(Device::reference());
  return devices;
}

void synchronize(Device device) {
  if (runtime::Accelerator* place = place_of(device)) place->finish();
}

void synchronize() { synchronize(default_device()); }

}  // namespace lazuli
