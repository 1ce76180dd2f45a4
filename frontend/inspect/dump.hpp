// Writes every stage of a plan into a folder.
#pragma once

#include <filesystem>
#include <span>

#include "frontend/planner.hpp"
#include "ir/module.hpp"

namespace lazuli::frontend {

// The .lz files stand alone: each buffer and each scalar is an input, named after `parameters` if
// there are any.
void dump_plan(const std::filesystem::path& folder, ir::Graph graph,
               std::span<const ir::Parameter> parameters, Device device,
               const PlanSettings& settings);

// A new folder under LAZULI_DUMP_DIR; nothing if that is not set.
std::optional<std::filesystem::path> next_dump_folder();

}  // namespace lazuli::frontend
