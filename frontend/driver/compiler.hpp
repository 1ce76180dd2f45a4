// Turns an ir::Graph into an Executable: runs the passes, makes a plan, and has the device's
// backend compile it. It knows no NDArray, and keeps no plan.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/registry.hpp"
#include "frontend/driver/observer.hpp"
#include "frontend/driver/settings.hpp"
#include "ir/key.hpp"
#include "runtime/cache.hpp"

namespace lazuli::frontend {

using AfterPass = decltype(passes::PipelineOptions::after_pass);

// The passes alone.
ir::Graph optimise(ir::Graph graph, Device device, const PlanSettings& settings,
                   const AfterPass& after_pass);
// With post-ops as ordinary nodes again.
ir::Graph without_fusion(ir::Graph graph);
// The backend that the device would use for each kernel of a fused graph.
std::vector<std::string> kernel_backends(const ir::Graph& graph, Device device);

// All but compiling the kernels.
ir::Plan plan_graph(ir::Graph graph, Device device, const PlanSettings& settings);
// The passes and the backend.
std::shared_ptr<const runtime::Executable> compile_graph(ir::Graph graph, Device device,
                                                         const PlanSettings& settings,
                                                         Observer* observer = nullptr);

// Appends all that a plan depends on, other than its graph.
template <class Key>
void append_plan_key(Key& key, Device device, const PlanSettings& settings) {
  key.push_back(backends::device_id(device));
  ir::append_key(key, settings);
}

}  // namespace lazuli::frontend
