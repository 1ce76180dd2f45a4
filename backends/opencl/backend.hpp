// The backend that generates OpenCL C, and runs it on any OpenCL 1.2 device. Devices go by number.
#pragma once

#include <memory>
#include <vector>

#include "backends/opencl/traits.hpp"
#include "runtime/backend.hpp"

namespace lazuli::ocl {

// The first call loads the drivers.
int device_count();
const Traits& traits(int device);
// The first call for a device opens it.
runtime::Accelerator& accelerator(int device);

// Lists a device again with other traits, and returns its new number. So tests run the code that
// is written for a GPU, or for tight limits, on whatever device they have.
int add_variant(int device, Traits traits);

std::unique_ptr<runtime::Backend> make_backend(int device, const ir::Thresholds& thresholds);

// These two concern the devices that are open, and load no driver.
std::vector<runtime::Pool*> pools();
void clear_kernel_caches();

}  // namespace lazuli::ocl
