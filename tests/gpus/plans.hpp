// Plans and generates code for real GPUs, from their traits alone.
#pragma once

#include <functional>
#include <lazuli/lazuli.hpp>
#include <string>
#include <vector>

#include "backends/opencl/generate.hpp"

namespace lazuli::testing {

struct Gpu {
  std::string name;
  ocl::Traits traits;
  int subgroup;  // The largest that its compiler may choose.
};

// A large NVIDIA, an AMD and an integrated Intel.
const std::vector<Gpu>& real_gpus();

struct GpuProgram {
  std::string name;
  std::function<Graph()> graph;  // Of placeholders, so it holds no memory.
};

// The benchmark's kernels, loops and training steps, and models of the shapes that it times.
std::vector<GpuProgram> gpu_programs();

// Nothing if the graph has a type that the GPU lacks.
std::optional<ir::Plan> plan_for(const Gpu& gpu, const Graph& graph);

// With the steps of its bodies.
using StepVisitor = std::function<void(const ir::Step& step, const ocl::KernelCode& code)>;
void for_each_kernel(const Gpu& gpu, const ir::Plan& plan, const StepVisitor& visit,
                     bool is_gated = false);

}  // namespace lazuli::testing
