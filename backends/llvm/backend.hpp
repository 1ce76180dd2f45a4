// The backend that generates machine code for the host's CPU, with LLVM's OrcJIT.
#pragma once

#include <memory>

#include "ir/plan.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::jit {

std::unique_ptr<runtime::Kernel> compile_loop(const ir::LoopProgram& program, int threads);

// For a long program on few elements: a kernel that compiles it only once it has run for a while.
bool may_start_stepwise(const ir::LoopProgram& program);
std::unique_ptr<runtime::Kernel> start_stepwise(const ir::LoopProgram& program, int threads);

// Matmuls on any strides, for 32-bit and 64-bit types, without post-ops.
bool supports(const ir::Contraction& problem);
std::unique_ptr<runtime::Kernel> compile_matmul(const ir::Contraction& problem, int threads);

// `product` runs `head`, which is `whole` without its last post-ops. None of those may accumulate.
std::unique_ptr<runtime::Kernel> add_epilogue(const ir::Contraction& whole,
                                              const ir::Contraction& head,
                                              std::unique_ptr<runtime::Kernel> product,
                                              int threads);

// With the CPU that it generates code for.
std::string version();

// Code is freed once the plans that use it are gone too.
void clear_kernel_cache();

}  // namespace lazuli::jit
