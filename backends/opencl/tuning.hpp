// Times the tilings of a product on a device, and keeps the fastest in the disk cache.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "backends/opencl/matmul_tiles.hpp"
#include "runtime/backend.hpp"

namespace lazuli::ocl {

// Its sizes, and the types and the order of its factors. Empty unless the step is a product.
std::string tuning_name(const ir::Plan& plan, const ir::Step& step);

// See runtime::Backend.
std::pair<runtime::Backend::Trial, runtime::Backend::Trial> tune(const ir::Plan& plan,
                                                                 const ir::Step& step, int device);

// Nothing unless the step is a product that has been tuned on such a device.
std::optional<Tiles> tuned_tiles(const ir::Plan& plan, const ir::Step& step, const Traits& traits);

}  // namespace lazuli::ocl
