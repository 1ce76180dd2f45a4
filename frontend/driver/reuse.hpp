// Gives a graph its Executable, by the decisions that were made for other sizes if those still
// hold.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "frontend/driver/compiler.hpp"
#include "frontend/driver/family.hpp"

namespace lazuli::frontend {

// For a plan that the user's program will run. If the passes run, the process's observer sees them.
std::shared_ptr<const runtime::Executable> build_executable(
    ir::Graph graph, Device device, const PlanSettings& settings,
    std::span<const ir::Parameter> parameters = {});
// The same. The graph itself is asked for only if the passes must run.
std::shared_ptr<const runtime::Executable> build_executable(
    Member member, const std::function<ir::Graph()>& make_graph, Device device,
    const PlanSettings& settings, std::span<const ir::Parameter> parameters);

// Which sizes the graph's plan serves, in words. This counts as seeing the graph at its own sizes.
std::string served_sizes(const ir::Graph& graph, Device device, const PlanSettings& settings,
                         std::span<const ir::Parameter> parameters);

void clear_families();

}  // namespace lazuli::frontend
