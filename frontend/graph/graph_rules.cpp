#include "frontend/graph/graph_rules.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "frontend/transforms/tape.hpp"
#include "ir/control.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;
using ir::ValueId;

// The values whose rules are lost, each with those that its rule gives derivatives for.
using Losses = std::map<ValueId, ir::Operands>;

// Whether a cotangent of an output reaches a value, and if so, whether by way of a lost rule.
enum class Reach : std::uint8_t { None, Plain, ThroughLoss };

std::vector<Reach> reach_of(const ir::Graph& graph, const Losses& losses, ValueId output) {
  std::vector<Reach> reach(graph.nodes.size());
  const auto pass_on = [&](const ir::Operands& operands, Reach how) {
    for (const ValueId id : operands) {
      if (ir::is_inexact(graph[id].dtype) || is_control(graph[id].op))
        reach[id] = std::max(reach[id], how);
    }
  };
  pass_on({output}, Reach::Plain);
  for (ValueId id = output; id >= 0; --id) {
    if (reach[id] == Reach::None) continue;
    if (graph[id].op != Op::StopGradient) pass_on(graph[id].inputs, reach[id]);
    if (const auto loss = losses.find(id); loss != losses.end())
      pass_on(loss->second, Reach::ThroughLoss);
  }
  return reach;
}

void note_losses(const ir::Module& whole, const Losses& losses, ir::Module& module) {
  if (losses.empty()) return;
  const ir::Graph& graph = whole.graph;
  std::map<std::string_view, std::set<std::int64_t>> lost;  // By the input's name.
  for (std::int64_t position = 0; position < std::ssize(graph.outputs); ++position) {
    const std::vector<Reach> reach = reach_of(graph, losses, graph.outputs[position]);
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (reach[id] == Reach::ThroughLoss && graph[id].op == Op::Input)
        lost[whole.parameters[graph[id].attributes.parameter()].name].insert(position);
    }
  }
  for (ir::Parameter& parameter : module.parameters) {
    if (parameter.kind != ir::Parameter::Kind::Input) continue;
    std::set<std::int64_t>& positions = lost[parameter.name];
    positions.insert(parameter.lost_rules.begin(), parameter.lost_rules.end());
    parameter.lost_rules = {positions.begin(), positions.end()};
  }
}

std::shared_ptr<const CustomRule> refusing_rule(std::size_t output, std::size_t argument_count) {
  const auto refuse = [output, where = Operation::site().where](const Arrays&, const Arrays&,
                                                                const Arrays&) -> Arrays {
    Site{"Graph", where}.fail(
        "the derivative of output ", output,
        " passes through a custom_vjp or a stop_gradient that this graph has lost. Text and files "
        "keep no custom_vjp, and no stop_gradient after the passes; differentiate the original "
        "function, or a Graph that has all of its placeholders as inputs");
  };
  return std::make_shared<CustomRule>(refuse, argument_count);
}

}  // namespace

void note_lost_markers(const ir::Module& whole, const Markers& markers, ir::Module& module) {
  Losses losses;
  for (const auto& [id, marker] : markers) {
    const ValueId* values = marker.values.begin();
    losses[id] = marker.rule ? ir::Operands(values, values + marker.rule->argument_count)
                             : whole.graph[id].inputs;
  }
  for (ValueId id = 0; id < whole.graph.size(); ++id) {
    if (has_rules(whole.graph[id].attributes)) losses[id] = whole.graph[id].inputs;
  }
  note_losses(whole, losses, module);
}

// The pass that removes one removes them all. Those in bodies count as lost after any pass.
void note_lost_stops(const ir::Module& before, ir::Module& module) {
  const auto stops = [](const ir::Node& node) { return node.op == Op::StopGradient; };
  const bool has_kept = std::ranges::any_of(module.graph.nodes, stops);
  Losses losses;
  for (ValueId id = 0; id < before.graph.size(); ++id) {
    const ir::Node& node = before.graph[id];
    if ((stops(node) && !has_kept) ||
        (is_control(node.op) && node.attributes.bodies()->stops_gradient))
      losses[id] = node.inputs;
  }
  note_losses(before, losses, module);
}

void note_all_lost(ir::Module& module) {
  for (ir::Parameter& parameter : module.parameters) {
    if (parameter.kind == ir::Parameter::Kind::Input)
      parameter.lost_rules = ir::counting(0, std::ssize(module.graph.outputs));
  }
}

bool has_rules(const ir::Attributes& attributes) {
  return attributes.bodies() != nullptr && attributes.bodies()->has_rules;
}

bool had_markers(const ir::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [&](const ir::Node& node) {
    return has_rules(node.attributes) ||
           (node.op == Op::Reshape && node.shape == graph[node.inputs[0]].shape);
  });
}

std::vector<NodePtr> refusing_lost_derivatives(const ir::Module& module,
                                               std::span<const NodePtr> inputs,
                                               std::vector<NodePtr> outputs) {
  std::map<std::size_t, NodeList> arguments;  // By the output's position.
  auto input = inputs.begin();
  for (const ir::Node& node : module.graph.nodes) {
    if (node.op != Op::Input) continue;
    const ir::Parameter& parameter = module.parameters[node.attributes.parameter()];
    if (parameter.kind != ir::Parameter::Kind::Input) continue;
    for (const std::int64_t output : parameter.lost_rules) arguments[output].push_back(*input);
    ++input;
  }
  for (auto& [output, values] : arguments) {
    const auto rule = refusing_rule(output, values.size());
    values.push_back(outputs[output]);
    outputs[output] = record_marker(outputs[output], {rule, std::move(values)});
  }
  return outputs;
}

}  // namespace lazuli::frontend
