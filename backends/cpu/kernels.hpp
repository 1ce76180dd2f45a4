// The kernels of the CPU. Each is plain C++, and all but the last call generated code for their
// innermost loops.
#pragma once

#include <chrono>
#include <memory>

#include "backends/cpu/code_generator.hpp"
#include "backends/cpu/product_route.hpp"
#include "backends/cpu/staging.hpp"
#include "ir/message.hpp"
#include "ir/thresholds.hpp"
#include "ir/work.hpp"
#include "runtime/sweep.hpp"

namespace lazuli::cpu {

using KernelPtr = std::unique_ptr<runtime::Kernel>;

// The end of a kernel's description of itself.
inline std::string describe_team(int threads) {
  return cat(threads, threads == 1 ? " thread" : " threads");
}

// The part of the last cache that one program can count on.
double last_cache_bytes();
// Once a kernel moves about as much as the cache holds, its results will be gone before they are
// read, and fetching the cache lines that they replace is wasted work.
bool exceeds_cache(double bytes);
// The bytes that it reads and writes.
double footprint(const ir::LoopProgram& program);

KernelPtr make_loop_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                           int threads);
KernelPtr make_loop_kernel(LoopDesign design, const CodeGenerator& generator, int threads,
                           Spills spills);

// Runs a program that has no rows and no lookups an op at a time. Once all kernels with its code
// have spent `patience` on that, it compiles the whole program.
KernelPtr make_stepwise_kernel(const ir::LoopProgram& program, const CodeGenerator& generator,
                               int threads, std::chrono::nanoseconds patience);

// For any matmul, and any ordinary convolution that has no feeder, and whose factors have no
// programs.
KernelPtr make_product_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                              const Machine& machine);

// Each of these two runs some of those convolutions, and the first also some with a feeder. Its
// cost is in the unit of ir::Choice, and is nothing for the others.
std::optional<double> grouped_cost(const ir::FusedProduct& product, int vector_bytes);
KernelPtr make_grouped_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                              int threads);
std::optional<double> winograd_cost(const ir::FusedProduct& product, int vector_bytes,
                                    const ir::Thresholds& thresholds);
KernelPtr make_winograd_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                               const Machine& machine);

// For products whose factors dequantise. It has no cost if they do so in a form that it cannot
// read.
std::optional<double> quantized_cost(const ir::FusedProduct& product,
                                     const CodeGenerator& generator);
KernelPtr make_quantized_kernel(ir::FusedProduct product, const CodeGenerator& generator,
                                int threads);

// Nothing if its parts are better run apart.
std::optional<double> attention_cost(const ir::Attention& work);
KernelPtr make_attention_kernel(ir::Attention work, const CodeGenerator& generator, int threads);

// `product` runs `head`, which is `whole` without its last post-ops. None of those may accumulate.
KernelPtr add_epilogue(const ir::Contraction& whole, const ir::Contraction& head, KernelPtr product,
                       const CodeGenerator& generator, int threads);

// For a loop that has a ScalarProgram.
KernelPtr make_register_kernel(ir::Control loop, const CodeGenerator& generator, int threads);

// For a loop that has a plan. Null unless that is a stencil which gains.
std::unique_ptr<runtime::Sweep> make_sweep(const ir::Control& loop, const CodeGenerator& generator,
                                           int threads, const ir::Thresholds& thresholds);

// Scans, sorts and scatters have nothing to fuse, so they need no generated code.
KernelPtr make_segments_kernel(const ir::Segments& work, const CodeGenerator& generator,
                               int threads);

KernelPtr make_axis_kernel(const ir::AxisProblem& problem, int threads);

}  // namespace lazuli::cpu
