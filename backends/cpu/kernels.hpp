// The kernels of the CPU. Each is plain C++, and all but the last call generated code for their
// innermost loops.
#pragma once

#include <chrono>
#include <memory>

#include "backends/cpu/code_generator.hpp"
#include "ir/work.hpp"

namespace lazuli::cpu {

using KernelPtr = std::unique_ptr<runtime::Kernel>;

KernelPtr make_loop_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                           int threads);

// Runs a program that has no rows and no lookups an op at a time. Once it has spent `patience` on
// that, it compiles the whole program.
KernelPtr make_stepwise_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                               int threads, std::chrono::nanoseconds patience);

// For a matmul of a 32-bit or 64-bit type, on any strides, without post-ops.
KernelPtr make_matmul_kernel(const ir::Contraction& problem, const CodeGenerator& generator,
                             int threads);

// `product` runs `head`, which is `whole` without its last post-ops. None of those may accumulate.
KernelPtr add_epilogue(const ir::Contraction& whole, const ir::Contraction& head, KernelPtr product,
                       const CodeGenerator& generator, int threads);

// Scans, sorts and scatters have nothing to fuse, so they need no generated code.
KernelPtr make_axis_kernel(const ir::AxisProblem& problem, int threads);

}  // namespace lazuli::cpu
