// Which backends and which memory stand behind each Device. Only devices.cpp knows which backends
// this build has.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/plan.hpp"
#include "lazuli/device.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::frontend {

// The backends of one device.
class Backends : public ir::Target {
 public:
  // A kernel for each step.
  [[nodiscard]] virtual runtime::Kernels compile(const ir::Plan& plan) const = 0;
  // The name of the one that generates code.
  [[nodiscard]] virtual std::string_view generator() const = 0;
  // And of the one that scans, sorts and scatters.
  [[nodiscard]] virtual std::string_view line_backend() const { return generator(); }
};

// The reference runs no passes. For showing them, it has the CPU's backends.
std::unique_ptr<Backends> backends_of(Device device, int threads);
// Where its arrays lie. Null for the host's memory.
runtime::Accelerator* place_of(Device device);
// float64, unless the device has none.
DType widest_float(Device device);

// The CPU, unless this build has OpenCL alone.
Device first_device();
// The error for an unknown name starts with `what`.
Device device_named(std::string_view what, std::string_view name);

// The host's pool, and those of the devices that have been used.
std::vector<runtime::Pool*> pools();
// Code is freed once the plans that use it are gone too.
void clear_kernel_caches();

}  // namespace lazuli::frontend
