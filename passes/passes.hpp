// The passes. Each is in a file of its own, and pipeline.cpp gives their order.
#pragma once

#include "ir/graph.hpp"
#include "ir/target.hpp"
#include "passes/sizes.hpp"

namespace lazuli::passes {

// A bit for each pass, by its position in the pipeline.
using PassSet = std::uint32_t;

struct Context {
  const ir::Target& target;
  bool fuse = true;
  PassSet disabled = 0;
  // If the graph is a body: how many states it has.
  std::optional<std::size_t> body_states = std::nullopt;
};

ir::Graph unfuse(ir::Graph graph, const Context& context);
ir::Graph split_complex(ir::Graph graph, const Context& context);
ir::Graph expand_small_powers(ir::Graph graph, const Context& context);
ir::Graph carry_layout(ir::Graph graph, const Context& context);
ir::Graph simplify(ir::Graph graph, const Context& context);
ir::Graph share_subexpressions(ir::Graph graph, const Context& context);
ir::Graph prune_control(ir::Graph graph, const Context& context);
ir::Graph keep_in_registers(ir::Graph graph, const Context& context);
ir::Graph unroll_tiny_matrices(ir::Graph graph, const Context& context);
ir::Graph optimise_bodies(ir::Graph graph, const Context& context);
ir::Graph find_activations(ir::Graph graph, const Context& context);
ir::Graph share_heads(ir::Graph graph, const Context& context);
ir::Graph one_pass_variance(ir::Graph graph, const Context& context);
ir::Graph lift_concats(ir::Graph graph, const Context& context);
ir::Graph turn_caches(ir::Graph graph, const Context& context);
ir::Graph merge_collectives(ir::Graph graph, const Context& context);
ir::Graph copy_overwritten_parts(ir::Graph graph, const Context& context);
ir::Graph legalize(ir::Graph graph, const Context& context);
ir::Graph narrow_factors(ir::Graph graph, const Context& context);
ir::Graph remove_dead_code(ir::Graph graph, const Context& context);
ir::Graph fuse_post_ops(ir::Graph graph, const Context& context);
ir::Graph fuse_loops(ir::Graph graph, const Context& context);
ir::Graph merge_kernels(ir::Graph graph, const Context& context);
ir::Graph stream_attention(ir::Graph graph, const Context& context);
ir::Graph fuse_products(ir::Graph graph, const Context& context);
ir::Graph schedule(ir::Graph graph, const Context& context);

}  // namespace lazuli::passes
