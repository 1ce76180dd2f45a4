#include "frontend/transforms/control_call.hpp"

#include "frontend/driver/compiler.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/ops/library.hpp"
#include "frontend/transforms/closure.hpp"
#include "lazuli/elementwise.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;
using ir::ValueId;

bool carries_derivatives(const ir::Node& node) {
  return is_control(node.op) || (ir::is_inexact(node.dtype) && node.op != Op::StopGradient);
}

// Its operands, and the values of its marker.
ir::Operands needs_of(const ir::Graph& graph, const Markers& markers, ValueId id) {
  ir::Operands needs = graph[id].inputs;
  if (const auto marker = markers.find(id); marker != markers.end())
    std::ranges::copy(marker->second.values, std::back_inserter(needs));
  return needs;
}

}  // namespace

Arrays picked(const Arrays& arrays, const Flags& flags) {
  Arrays some;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (flags[i]) some.push_back(arrays[i]);
  }
  return some;
}

Arrays replacing_picked(const Arrays& arrays, const Flags& flags, std::span<const NDArray> others) {
  Arrays all;
  auto next = others.begin();
  for (const NDArray& own : arrays) all.push_back(flags[all.size()] ? *next++ : own);
  return all;
}

Arrays joined(std::initializer_list<Arrays> lists) {
  Arrays all;
  for (const Arrays& list : lists) std::ranges::copy(list, std::back_inserter(all));
  return all;
}

Arrays part_of(const Arrays& arrays, std::size_t first, std::size_t last) {
  return {arrays.data() + first, arrays.data() + last};
}

ControlCall::ControlCall(Op kind, const Shape& type, ir::Attributes given, Arrays arrays)
    : op(kind),
      shape(type),
      attributes(std::move(given)),
      form(attributes.loop()),
      operands(std::move(arrays)) {}

Arrays ControlCall::results() const {
  return record_call(op, shape, nodes_of(operands), attributes);
}

Loop ControlCall::loop() const {
  return {op,
          operands[0],
          part_of(operands, 1, form.first_slice()),
          part_of(operands, form.first_slice(), form.first_captured()),
          shape.size() == 2 ? shape[0] : ir::kNoLength,
          form.is_reversed,
          form.limit};
}

Arrays ControlCall::branches(const std::function<Arrays(std::size_t)>& body) const {
  if (op == Op::Checkpoint) return record_checkpoint(Operation::site(), std::bind_front(body, 0));
  return record_cond(Operation::site(), operands[0], std::bind_front(body, 0),
                     std::bind_front(body, 1));
}

Arrays ControlCall::parameters(const NDArray& counter, const Arrays& states,
                               const Arrays& slices) const {
  return joined(
      {{counter}, states, slices, part_of(operands, form.first_captured(), operands.size())});
}

Arrays ControlCall::guarded(const NDArray& guard) const {
  if (!is_loop(op))
    return branches([&](std::size_t number) { return body(number, operands, guard); });
  Loop same = loop();
  if (op == Op::While) {
    detail::replace(same.control, guard & same.control);
  } else if (!is_number(Internals::node(same.control)->op)) {
    detail::replace(same.control, where(guard, same.control, literal(0, same.control)));
  }
  return record_loop(Operation::site(), same,
                     [&](const NDArray& counter, const Arrays& states, const Arrays& slices) {
                       return body(0, parameters(counter, states, slices), guard);
                     });
}

Arrays ControlCall::body(std::size_t number, const Arrays& parameters,
                         const std::optional<NDArray>& guard) const {
  const ir::Graph graph = without_fusion(attributes.bodies()->graphs[number]);
  const Device device = operands[0].device();
  MarkerReplay markers(markers_of(*attributes.bodies(), number));
  std::map<ValueId, Arrays> guarded_results;
  std::vector<NodePtr> nodes;
  for (const ir::Node& node : graph.nodes) {
    NodeList inputs;
    for (const ValueId input : node.inputs) inputs.push_back(nodes[input]);
    NodePtr value = markers.record_next(node, nodes);
    if (ir::is_parameter(node.op)) {
      value = Internals::node(parameters[ir::parameter_of(node)]);
    } else if (guard && is_control(node.op)) {
      guarded_results[std::ssize(nodes)] =
          ControlCall(node.op, node.shape, node.attributes, arrays_of(inputs)).guarded(*guard);
    } else if (node.op == Op::Result && guarded_results.contains(node.inputs[0])) {
      value = Internals::node(guarded_results[node.inputs[0]][node.attributes.index()]);
    } else if (!value) {
      if (guard && is_library(node.op) && tests_operands(node.op)) {
        const NDArray a = Internals::wrap(inputs[0]);
        inputs[0] = Internals::node(where(*guard, a, identity_like(a)));
      } else if (guard && can_throw(node.op))
        inputs[1] = Internals::node(
            where(*guard, Internals::wrap(inputs[1]), literal(0, DType::Int64, device)));
      value = inputs.empty()
                  ? record_source(node.op, node.dtype, node.shape, device, node.attributes)
                  : record(node.op, node.dtype, node.shape, inputs, node.attributes);
      if (node.where.line() > 0) value->where = node.where;
    }
    nodes.push_back(std::move(value));
  }
  Arrays outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(Internals::wrap(nodes[output]));
  return outputs;
}

Flags ControlCall::reached_from(Flags& flagged, Flow flow) const {
  const ir::Bodies& bodies = *attributes.bodies();
  Flags outputs(output_count());
  for (std::size_t number = 0; number < bodies.graphs.size();) {
    const ir::Graph& graph = bodies.graphs[number];
    Flags is_reached(graph.nodes.size());
    for (ValueId id = 0; id < graph.size(); ++id) {
      const ir::Node& node = graph[id];
      if (flow == Flow::Derivatives && !carries_derivatives(node)) continue;
      is_reached[id] =
          ir::is_parameter(node.op)
              ? flagged[ir::parameter_of(node)] && !(is_loop(op) && ir::parameter_of(node) == 0)
              : std::ranges::any_of(needs_of(graph, markers_of(bodies, number), id),
                                    [&](ValueId need) { return is_reached[need]; });
    }
    bool has_grown = false;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] =
          outputs[i] || is_reached[graph.outputs[i]] || (i < form.states && flagged[1 + i]);
      if (i < form.states && outputs[i] && !flagged[1 + i]) flagged[1 + i] = has_grown = true;
    }
    if (!has_grown) ++number;
  }
  return outputs;
}

Flags ControlCall::reaching(Flags& outputs) const {
  const ir::Bodies& bodies = *attributes.bodies();
  Flags reached(operands.size());
  for (std::size_t number = 0; number < bodies.graphs.size(); ++number) {
    const ir::Graph& graph = bodies.graphs[number];
    std::vector<ValueId> open;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) open.push_back(graph.outputs[i]);
    }
    for (Flags is_seen(graph.nodes.size()); !open.empty();) {
      const ValueId id = open.back();
      open.pop_back();
      if (is_seen[id] || !carries_derivatives(graph[id])) continue;
      is_seen[id] = true;
      std::ranges::copy(needs_of(graph, markers_of(bodies, number), id), std::back_inserter(open));
      if (!ir::is_parameter(graph[id].op)) continue;
      const std::size_t k = ir::parameter_of(graph[id]);
      reached[k] = true;
      if (!form.is_state(k)) continue;
      outputs[k - 1] = true;
      open.push_back(graph.outputs[k - 1]);
    }
  }
  for (std::size_t j = 0; j < form.states; ++j) reached[1 + j] = outputs[j];
  return reached;
}

}  // namespace lazuli::frontend
