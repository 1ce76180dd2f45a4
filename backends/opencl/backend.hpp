// The backend that generates OpenCL C, and runs it on any OpenCL 1.2 device. Devices go by number.
#pragma once

#include <vector>

#include "backends/opencl/traits.hpp"
#include "ir/plan.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::ocl {

// The first call loads the drivers.
int device_count();
const Traits& traits(int device);
// The first call for a device opens it.
runtime::Accelerator& accelerator(int device);

// Lists a device again with other traits, and returns its new number. So tests run the code that
// is written for a GPU, or for tight limits, on whatever device they have.
int add_variant(int device, Traits traits);

// Any type and strides, except where a sum of products would be faster.
bool supports(const ir::Contraction& problem);
// The kernels of collectives are left null.
runtime::Kernels compile(const ir::Plan& plan, int device);

// These two concern the devices that are open, and load no driver.
std::vector<runtime::Pool*> pools();
void clear_kernel_caches();

}  // namespace lazuli::ocl
