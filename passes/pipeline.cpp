#include "passes/pipeline.hpp"

#include <algorithm>
#include <array>

#include "ir/size_program.hpp"
#include "ir/verify.hpp"

namespace lazuli::passes {
namespace {

using enum Pass::Role;

constexpr auto kPipeline = std::to_array<Pass>({
    {"unfuse", unfuse, Required},
    {"complex", split_complex, Required},
    {"powers", expand_small_powers, Required},
    // Before simplify, which merges the views that it leaves.
    {"layout", carry_layout, Optimises},
    {"simplify", simplify, Optimises},
    {"cse", share_subexpressions, Optimises},
    // After cse, since a body then takes equal operands once.
    {"control", prune_control, Required},
    {"registers", keep_in_registers, Fuses},
    {"tiny", unroll_tiny_matrices, Fuses},
    {"bodies", optimise_bodies, Required},
    // After cse, since both uses of the operand must be one value.
    {"activations", find_activations, Fuses},
    {"heads", share_heads, Fuses},
    {"variance", one_pass_variance, Fuses},
    {"concats", lift_concats, Fuses},
    {"caches", turn_caches, Fuses},
    {"collectives", merge_collectives, Optimises},
    // Before legalize, since a matmul reads a copy on other strides.
    {"updates", copy_overwritten_parts, Optimises},
    // After simplify, which changes the strides that a matmul sees.
    {"legalize", legalize, Required},
    // After legalize, which widens products of bytes.
    {"quantized", narrow_factors, Fuses},
    // Before fusion, which counts uses.
    {"dce", remove_dead_code, Optimises},
    // Before loop fusion, which would take the epilogues for itself.
    {"post_ops", fuse_post_ops, Fuses},
    {"fuse_loops", fuse_loops, Fuses},
    {"merge_kernels", merge_kernels, Fuses},
    // After loop fusion, since they merge whole kernels. Attention comes first, or its softmax
    // would lose its elementwise start to the product before it.
    {"attention", stream_attention, Fuses},
    {"products", fuse_products, Fuses},
    {"schedule", schedule, Optimises},
});

// A graph whose sizes vary is verified once it has numbers, or each check would become a condition.
void verify(const ir::Graph& graph, std::string_view stage) {
  if (ir::SizeRecorder::current() != nullptr) return;
  if (const auto fault = ir::check_graph(graph)) internal_error(cat("after ", stage, ", ", *fault));
}

}  // namespace

std::span<const Pass> pipeline() { return kPipeline; }

ir::Graph run_passes(ir::Graph graph, const ir::Target& target, const PipelineOptions& options) {
  verify(graph, "recording");
  for (std::size_t i = 0; i < kPipeline.size(); ++i) {
    const Pass& pass = kPipeline[i];
    const bool is_enabled = (options.disabled >> i & 1) == 0;
    // Every op needs a kernel, so without loop fusion that pass gives each its own.
    if (is_enabled || pass.run == fuse_loops) {
      graph =
          pass.run(std::move(graph), {target, is_enabled, options.disabled, options.body_states});
      verify(graph, pass.name);
    }
    if (options.after_pass) options.after_pass(pass, graph);
  }
  return graph;
}

bool fuses_loops(PassSet disabled) {
  const auto position = std::ranges::find(kPipeline, &fuse_loops, &Pass::run) - kPipeline.begin();
  return (disabled >> position & 1) == 0;
}

}  // namespace lazuli::passes
