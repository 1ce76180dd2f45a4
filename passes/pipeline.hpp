// The order of the passes, from a recorded graph to a fused one.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "passes/passes.hpp"

namespace lazuli::passes {

struct Pass {
  enum class Role : std::uint8_t { Required, Optimises, Fuses };

  std::string_view name;
  ir::Graph (*run)(ir::Graph, const Context&);
  Role role;
};

// In the order that they run.
std::span<const Pass> pipeline();

struct PipelineOptions {
  PassSet disabled = 0;
  // Also called for a pass that is disabled.
  std::function<void(const Pass& pass, const ir::Graph& graph)> after_pass = {};
  std::optional<std::size_t> body_states = std::nullopt;  // As in `Context`.
};

ir::Graph run_passes(ir::Graph graph, const ir::Target& target, const PipelineOptions& options);

bool fuses_loops(PassSet disabled);

}  // namespace lazuli::passes
