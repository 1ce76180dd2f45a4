// The backend that runs float32 and bfloat16 matmuls and convolutions, with their post-ops, on
// oneDNN.
#pragma once

#include <memory>

#include "ir/plan.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::onednn {

std::string version();

// Whether oneDNN has an optimised kernel for it. Its reference kernels are hundreds of times
// slower.
bool supports(const ir::Contraction& problem, int threads);

// The problem up to the first post-op that costs more in oneDNN than a pass over the result would,
// or that oneDNN gets wrong, if there is one.
std::optional<ir::Contraction> before_slow_post_ops(const ir::Contraction& problem);

// Requires `supports`.
std::unique_ptr<runtime::Kernel> compile(const ir::Contraction& problem, int threads);

// A plan with more primitives than the cache holds would make each again on every run.
void keep_room_for(const ir::Plan& plan);
// Kernels that are still in use make their primitives again.
void clear_caches();

}  // namespace lazuli::onednn
