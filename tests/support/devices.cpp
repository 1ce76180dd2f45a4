// The devices that tests run on.
#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "backends/opencl/backend.hpp"
#include "backends/registry.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {

Device opencl_variant([[maybe_unused]] const std::function<void(ocl::Traits&)>& change) {
#if LAZULI_WITH_OPENCL
  const int base = backends::device_id(test_device("opencl"));
  ocl::Traits traits = ocl::traits(base);
  change(traits);
  return Device::opencl(ocl::add_variant(base, traits));
#else
  return Device::opencl();
#endif
}

void shape_as_gpu(ocl::Traits& traits) {
  traits.is_gpu = true;
  traits.compute_units = 4;
  traits.registers = 256;
  traits.local_bytes = std::min<std::size_t>(traits.local_bytes, 32 << 10);
}

Device test_device(const std::string& name) {
  if (name == "opencl_gpu") {
    static const Device gpu = opencl_variant(shape_as_gpu);
    return gpu;
  }
  const char* chosen = std::getenv("LAZULI_DEVICE");
  const bool is_chosen =
      name == "opencl" && chosen != nullptr && std::string(chosen).starts_with(name);
  return Device::from_name(is_chosen ? chosen : name);
}

bool has_onednn() { return LAZULI_WITH_LLVM && LAZULI_WITH_ONEDNN; }

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  if (LAZULI_WITH_LLVM) names.emplace_back("cpu");
  if (LAZULI_WITH_OPENCL) names.insert(names.end(), {"opencl", "opencl_gpu"});
  return names;
}

std::vector<std::string> device_names() {
  std::vector<std::string> names = backend_names();
  names.emplace_back("reference");
  return names;
}

std::string test_name(const std::string& device, const std::string& value) {
  std::string name = device + '_';
  for (const char letter : value) {
    if (std::isalnum(letter) != 0 || letter == ',') name += letter == ',' ? 'x' : letter;
  }
  return name;
}

}  // namespace lazuli::testing
