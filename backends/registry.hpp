// Which backend and which memory stand behind each Device. Only registry.cpp knows which backends
// this build has.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/preference.hpp"
#include "lazuli/device.hpp"
#include "runtime/backend.hpp"

namespace lazuli::detail {

struct DeviceInternals {
  // An OpenCL device's number; negative for the others.
  static std::int32_t id(Device device) { return device.id_; }
  static Device opencl(std::int32_t number) { return Device(number); }
};

}  // namespace lazuli::detail

namespace lazuli::backends {

// Different for each device, for the keys of caches.
inline int device_id(Device device) { return detail::DeviceInternals::id(device); }

// The reference runs no passes. For showing them, it has the backend of the first device.
std::unique_ptr<runtime::Backend> backend_of(
    Device device, int threads, const ir::Thresholds& thresholds = ir::kDefaultThresholds,
    cpu::Preference preference = cpu::Preference::Cheaper);
// The error for a backend that is unknown, or that this build lacks, starts with `what`.
cpu::Preference preference_named(std::string_view what, std::string_view name);
std::string_view name_of(cpu::Preference preference);
// Where its arrays lie. Null for the host's memory.
runtime::Accelerator* place_of(Device device);
// float64, unless the device has none.
DType widest_float(Device device);
// For people.
std::string describe(Device device, int threads);

// Every device that can be used. The first call loads the system's OpenCL drivers.
std::vector<Device> list_devices();
// The CPU, unless this build has OpenCL alone.
Device first_device();
// In both, the error for a device that does not exist starts with `what`.
Device opencl_device(std::string_view what, int number);
Device device_named(std::string_view what, std::string_view name);
std::string name_of(Device device);

// The host's pool, and those of the devices that have been used.
std::vector<runtime::Pool*> pools();
// Those of float32 products on the CPU, into the cache of kernels.
void compile_blocks(bool with_depthwise);
// Code is freed once the plans that use it are gone too.
void clear_kernel_caches();

}  // namespace lazuli::backends
