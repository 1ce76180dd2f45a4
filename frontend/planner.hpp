// Joins the passes to the backends, and caches the result.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "frontend/capture.hpp"
#include "ir/module.hpp"
#include "passes/pipeline.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

// The settings that a plan depends on, read once.
struct PlanSettings {
  int threads = 1;
  passes::PassSet disabled = 0;

  static PlanSettings current();
  [[nodiscard]] std::int64_t key() const { return std::int64_t{threads} << 32 | disabled; }
};

inline std::int64_t device_key(Device device) { return detail::Access::id(device); }

// A pass's position in the pipeline. The error for an unknown name lists them, and then `others`.
std::size_t find_pass(const Site& site, std::string_view name, std::string_view others = "");

using AfterPass = decltype(passes::PipelineOptions::after_pass);

// The passes alone.
ir::Graph optimise(ir::Graph graph, Device device, const PlanSettings& settings,
                   const AfterPass& after_pass = {});
// With post-ops as ordinary nodes again.
ir::Graph without_fusion(ir::Graph graph);
// The backend that the device would use for each kernel of a fused graph.
std::vector<std::string> kernel_backends(const ir::Graph& graph, Device device);

// The passes and the backends, with no cache of plans.
std::shared_ptr<const runtime::Executable> compile_graph(ir::Graph graph, Device device,
                                                         const PlanSettings& settings,
                                                         const AfterPass& after_pass = {});
// The same for a plan that the user's program will run, which LAZULI_DUMP_DIR therefore gets too.
std::shared_ptr<const runtime::Executable> build_executable(
    ir::Graph graph, Device device, const PlanSettings& settings,
    std::span<const ir::Parameter> parameters = {});
// From the cache of plans, or built and put there.
std::shared_ptr<const runtime::Executable> find_executable(const Capture& capture, Device device);

// Empties the caches of plans and of kernels.
void clear_plans();

}  // namespace lazuli::frontend
