// From the steps of a fused graph to an Executable. All of this depends on every number, and is
// quick, so it is done for each size: it forms the bands, chooses the methods, places the buffers
// and tiles the kernels.
#pragma once

#include <map>
#include <memory>

#include "frontend/driver/settings.hpp"
#include "lazuli/device.hpp"
#include "runtime/backend.hpp"
#include "runtime/executable.hpp"

namespace lazuli::frontend {

class Assembler {
 public:
  // For some work, a method and the kernel that runs it by that method.
  using Kernels = std::map<const ir::Work*, std::pair<ir::Method, runtime::SharedKernel>>;

  Assembler(Device device, const PlanSettings& settings);

  [[nodiscard]] const ir::Target& target() const { return *backend_; }
  [[nodiscard]] std::vector<ir::Step> lower(const ir::Graph& fused) const;
  [[nodiscard]] ir::Plan plan(ir::Graph graph, std::vector<ir::Step> steps) const;
  [[nodiscard]] std::shared_ptr<const runtime::Executable> executable(
      ir::Plan plan, const Kernels& known = {}) const;

 private:
  std::unique_ptr<runtime::Backend> backend_;
  runtime::Accelerator* place_;
  PlanSettings settings_;
};

// Throws if the plan breaks a rule of ir/verify_plan.hpp.
void verify(const ir::Plan& plan);

}  // namespace lazuli::frontend
