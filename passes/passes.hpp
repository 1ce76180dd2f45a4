// The passes. Each is in a file of its own, and pipeline.cpp gives their order.
#pragma once

#include "ir/graph.hpp"
#include "ir/target.hpp"
#include "passes/sizes.hpp"

namespace lazuli::passes {

struct Context {
  const ir::Target& target;
  bool fuse = true;
};

ir::Graph unfuse(ir::Graph graph, const Context& context);
ir::Graph expand_small_powers(ir::Graph graph, const Context& context);
ir::Graph carry_layout(ir::Graph graph, const Context& context);
ir::Graph simplify(ir::Graph graph, const Context& context);
ir::Graph share_subexpressions(ir::Graph graph, const Context& context);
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
