// Joins the passes to the backends, and caches the result.
#pragma once

#include <memory>

#include "frontend/capture.hpp"
#include "ir/graph.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

// The settings that a plan depends on, read once.
struct PlanSettings {
  int threads = 1;
  bool fuse = true;

  static PlanSettings current();
  [[nodiscard]] std::int64_t key() const { return std::int64_t{threads} << 1 | (fuse ? 1 : 0); }
};

std::int64_t device_key(Device device);

std::shared_ptr<const runtime::Executable> build_executable(ir::Graph graph, Device device,
                                                            const PlanSettings& settings);

// From the cache of plans, or built and put there.
std::shared_ptr<const runtime::Executable> find_executable(const Capture& capture, Device device);

// Empties the caches of plans and of kernels.
void clear_plans();

}  // namespace lazuli::frontend
