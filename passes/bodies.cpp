// The two passes over the bodies of loops and branches. The first marks each loop that can be one
// generated kernel. The second takes every other body through the whole pipeline.
#include "ir/control.hpp"
#include "passes/pipeline.hpp"
#include "passes/scalar/scalarize.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;

// The passes that come before fusion, for this body and all inside it.
Graph tidied(Graph body, const Context& context) {
  for (const auto pass :
       {unfuse, expand_small_powers, simplify, share_subexpressions, prune_control})
    body = pass(std::move(body), context);
  for (Node& node : body.nodes) {
    if (is_control(node.op))
      ir::change_bodies(node, [&](Graph inner) { return tidied(std::move(inner), context); });
  }
  return body;
}

}  // namespace

Graph keep_in_registers(Graph graph, const Context& context) {
  if (!context.target.runs_scalar_programs()) return graph;
  for (Node& node : graph.nodes) {
    if (!is_loop(node.op)) continue;
    Node trial = node;
    ir::change_bodies(trial, [&](Graph body) { return tidied(std::move(body), context); });
    if (!scalarize(trial, context.target.thresholds)) continue;
    node = std::move(trial);
    node.boundary = ir::Boundary::InRegisters;
  }
  return graph;
}

Graph optimise_bodies(Graph graph, const Context& context) {
  for (Node& node : graph.nodes) {
    if (!is_control(node.op) || node.boundary == ir::Boundary::InRegisters) continue;
    const PipelineOptions options{context.disabled, {}, node.attributes.loop().states};
    ir::change_bodies(
        node, [&](Graph body) { return run_passes(std::move(body), context.target, options); });
  }
  return graph;
}

}  // namespace lazuli::passes
