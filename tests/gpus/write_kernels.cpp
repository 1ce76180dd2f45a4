// Writes the OpenCL C that each GPU would get, for registers.py to build.
//
//   lazuli_gpu_kernels FOLDER [GRAPH.lz ...]
//
// FOLDER/GPU/ gets the build's options, and a file for each program with its kernels that no
// earlier program has. Without graphs, the programs are the benchmark's.
#include <filesystem>
#include <iostream>
#include <lazuli/detail/file.hpp>
#include <set>

#include "tests/gpus/plans.hpp"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;

void write_kernels(const Gpu& gpu, const std::vector<GpuProgram>& programs,
                   const fs::path& folder) {
  fs::create_directories(folder);
  detail::save_text("write", folder / "options", gpu.traits.build_options());
  std::set<std::string> seen;
  for (const GpuProgram& program : programs) {
    const std::optional<ir::Plan> plan = plan_for(gpu, program.graph());
    if (!plan) continue;
    ocl::KernelCode all;
    for_each_kernel(gpu, *plan, [&](const ir::Step&, const ocl::KernelCode& code) {
      if (!seen.insert(code.launches[0].function).second) return;
      all.helpers.add(code.helpers);
      all.functions += cat("\n// ", code.implementation, code.functions);
    });
    if (!all.functions.empty())
      detail::save_text("write", folder / (program.name + ".cl"), all.source());
  }
}

void run(const fs::path& folder, std::span<char*> files) {
  std::vector<GpuProgram> programs = files.empty() ? gpu_programs() : std::vector<GpuProgram>();
  for (const fs::path file : files)
    programs.push_back({file.stem(), [file] { return Graph::load(file); }});
  for (const Gpu& gpu : real_gpus()) write_kernels(gpu, programs, folder / gpu.name);
}

}  // namespace
}  // namespace lazuli::testing

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw lazuli::Error("usage: lazuli_gpu_kernels FOLDER [GRAPH.lz ...]");
    lazuli::testing::run(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
