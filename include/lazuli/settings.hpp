// Settings and counters of the whole process. Any thread may use them at any time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device.hpp"

#pragma GCC visibility push(default)
namespace lazuli {

/// The device of new arrays: `LAZULI_DEVICE` if that is set, or else the CPU. In a build
/// with OpenCL alone, the first OpenCL device takes the place of the CPU.
Device default_device();
/// Changes the device of arrays that are made from now on.
void set_default_device(Device device);

/// The threads that one evaluation may use: `LAZULI_THREADS`, or else OpenMP's default.
int thread_count();
/// Changes it, to between 1 and 1024.
void set_thread_count(int count);

/// Whether ops are fused into kernels and post-ops. On at first.
bool fusion_enabled();
/// With fusion off, each op is a kernel of its own. Views still copy nothing.
void set_fusion_enabled(bool enabled);

/// What runs matmuls and convolutions on the CPU: `LAZULI_PRODUCT_BACKEND`, or else "auto", which
/// chooses for each by its estimated cost.
std::string product_backend();
/// Changes it, to "auto", "llvm" or "onednn". Work for which the named backend has no kernel still
/// goes to the other.
void set_product_backend(std::string_view name);

/// The compiler's passes, in order. They are for looking into a plan, and may change.
std::vector<std::string> pass_names();
/// Leaves out a pass, or puts it back: a way to find the one that causes a fault or a slowdown.
/// Throws for "unfuse" and "legalize", without which no plan can run.
void set_pass_enabled(std::string_view name, bool enabled);

/// Counts since the process began, and the memory in use now.
struct Stats {
  std::uint64_t kernels_launched = 0;  ///< Steps run: generated kernels, library calls, reorders.
  std::uint64_t kernels_compiled = 0;  ///< Generated and compiled, not found in a cache.
  std::uint64_t library_kernels_created = 0;  ///< oneDNN primitives, one for each shape.
  std::uint64_t plans_built = 0;              ///< Graphs that went through the passes.
  std::uint64_t plan_cache_hits = 0;          ///< Evaluations that found their plan ready.
  double pass_seconds = 0;                    ///< Spent in the passes.
  double compile_seconds = 0;                 ///< Spent generating and compiling kernels.
  double library_setup_seconds = 0;           ///< Spent creating oneDNN primitives.
  std::size_t live_bytes = 0;                 ///< Held by arrays, packed weights and running plans.
  std::size_t peak_bytes = 0;                 ///< The most that `live_bytes` has been.
  std::size_t pooled_bytes = 0;               ///< Freed, and kept for reuse.
  std::size_t cached_bytes = 0;  ///< An estimate of what plans, code and oneDNN's primitives hold.
};

/// The counters as they stand.
Stats stats();

/// Drops cached plans, kernels, oneDNN primitives and packed weights, and returns their memory and
/// the pools' to the system. Arrays keep their elements, and compiled functions and graphs their
/// plans.
void clear_caches();

}  // namespace lazuli
#pragma GCC visibility pop
