// Runs a collective, for any device. An accelerator's arrays travel through the host's memory.
#pragma once

#include <memory>

#include "ir/work.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::runtime {

inline constexpr ir::Method kExchangeMethod{"mpi", "exchange"};

std::unique_ptr<Kernel> make_exchange_kernel(const ir::Exchange& exchange);

}  // namespace lazuli::runtime
