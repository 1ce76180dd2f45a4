#include "backends/registry.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "backends/cpu/backend.hpp"
#include "backends/llvm/jit.hpp"
#include "backends/onednn/backend.hpp"
#include "backends/opencl/backend.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/immortal.hpp"

namespace lazuli::backends {
namespace {

using detail::DeviceInternals;

constexpr bool kWithLlvm = LAZULI_WITH_LLVM;
constexpr bool kWithOneDnn = LAZULI_WITH_ONEDNN;
constexpr bool kWithOpenCl = LAZULI_WITH_OPENCL;

// In the order of cpu::Preference.
constexpr auto kPreferenceNames = std::to_array<std::string_view>({"auto", "llvm", "onednn"});

bool is_opencl(Device device) { return DeviceInternals::id(device) >= 0; }

// Stands in for LLVM in a build without it, where graphs can still be optimised and drawn.
class NoGenerator final : public cpu::CodeGenerator {
  using Stages = std::span<const cpu::Stage>;
  using Code = std::shared_ptr<const cpu::Code>;

  [[noreturn]] static void refuse() {
    Site{"eval"}.fail("this lazuli was built without LAZULI_WITH_LLVM, which the cpu device needs");
  }

  [[nodiscard]] std::string_view name() const override { return "llvm"; }
  [[nodiscard]] int vector_bytes() const override { return 16; }
  [[nodiscard]] Code compile_stages(Stages) const override { refuse(); }
  [[nodiscard]] Code compile_blocks(const cpu::BlockSet&) const override { refuse(); }
  [[nodiscard]] Code compile_routine(const cpu::Routine&) const override { refuse(); }
  [[nodiscard]] std::string print_routine(const cpu::Routine&, runtime::CodeForm) const override {
    refuse();
  }
  [[nodiscard]] bool sums_bytes() const override { return false; }
  [[nodiscard]] Code compile_quantized_block(const cpu::QuantizedBlock&) const override {
    refuse();
  }
  [[nodiscard]] std::string print_quantized_block(const cpu::QuantizedBlock&,
                                                  runtime::CodeForm) const override {
    refuse();
  }
  [[nodiscard]] std::string print_stages(Stages, runtime::CodeForm) const override { refuse(); }
  [[nodiscard]] std::string print_blocks(const cpu::BlockSet&, runtime::CodeForm) const override {
    refuse();
  }
};

const cpu::CodeGenerator& code_generator() {
  if constexpr (kWithLlvm) return jit::code_generator();
  static runtime::Immortal<NoGenerator> none;
  return none.value;
}

const cpu::Library* library() {
  if constexpr (kWithOneDnn) return &onednn::library();
  return nullptr;
}

}  // namespace

std::unique_ptr<runtime::Backend> backend_of([[maybe_unused]] Device device, int threads,
                                             const ir::Thresholds& thresholds,
                                             cpu::Preference preference) {
  if constexpr (kWithOpenCl) {
    if (is_opencl(device)) return ocl::make_backend(DeviceInternals::id(device), thresholds);
    if (!kWithLlvm && device == Device::reference()) return ocl::make_backend(0, thresholds);
  }
  return cpu::make_backend(code_generator(), library(), threads, thresholds, preference);
}

void compile_blocks(bool with_depthwise) {
  const runtime::DefaultFloatMode mode;
  const auto compile = [](cpu::BlockKind kind) {
    std::ignore = code_generator().compile_blocks({kind, DType::Float32, DType::Float32});
  };
  compile(cpu::BlockKind::Outer);
  if (with_depthwise) compile(cpu::BlockKind::Depthwise);
}

cpu::Preference preference_named(std::string_view what, std::string_view name) {
  const auto* found = std::ranges::find(kPreferenceNames, name);
  if (found == kPreferenceNames.end())
    Site{what}.fail("there is no product backend \"", name,
                    "\"; the names are auto, llvm and onednn");
  const auto preference = static_cast<cpu::Preference>(found - kPreferenceNames.begin());
  if (preference == cpu::Preference::Library && !kWithOneDnn)
    Site{what}.fail("this lazuli was built without LAZULI_WITH_ONEDNN");
  return preference;
}

std::string_view name_of(cpu::Preference preference) {
  return kPreferenceNames[static_cast<std::size_t>(preference)];
}

runtime::Accelerator* place_of([[maybe_unused]] Device device) {
  if constexpr (kWithOpenCl) {
    if (is_opencl(device)) return &ocl::accelerator(DeviceInternals::id(device));
  }
  return nullptr;
}

DType widest_float([[maybe_unused]] Device device) {
  if constexpr (kWithOpenCl) {
    if (is_opencl(device) && !ocl::traits(DeviceInternals::id(device)).has_double)
      return DType::Float32;
  }
  return DType::Float64;
}

std::string describe(Device device, int threads) {
  if (device == Device::reference()) return "a plain interpreter, to check other devices against";
  if constexpr (kWithOpenCl) {
    if (is_opencl(device)) return ocl::traits(DeviceInternals::id(device)).description();
  }
  std::string text = cat(threads, threads == 1 ? " thread" : " threads");
  if constexpr (kWithLlvm) text += "; " + jit::version();
  if constexpr (kWithOneDnn) text += "; " + onednn::version();
  return text;
}

std::vector<Device> list_devices() {
  std::vector<Device> devices;
  if constexpr (kWithLlvm) devices.push_back(Device::cpu());
  if constexpr (kWithOpenCl) {
    for (int i = 0; i < ocl::device_count(); ++i) devices.push_back(DeviceInternals::opencl(i));
  }
  devices.push_back(Device::reference());
  return devices;
}

Device first_device() {
  return kWithOpenCl && !kWithLlvm ? opencl_device("Device::opencl", 0) : Device::cpu();
}

Device opencl_device(std::string_view what, int number) {
  if constexpr (kWithOpenCl) {
    const int count = ocl::device_count();
    if (number >= 0 && number < count) return DeviceInternals::opencl(number);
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

std::string name_of(Device device) {
  if (is_opencl(device)) return cat("opencl:", DeviceInternals::id(device));
  return device == Device::cpu() ? "cpu" : "reference";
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

}  // namespace lazuli::backends
