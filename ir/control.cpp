#include "ir/control.hpp"

#include <algorithm>

#include "ir/key.hpp"
#include "ir/print.hpp"

namespace lazuli::ir {
namespace {

using Fault = std::optional<std::string>;

void take_in(Bodies& bodies, const Node& node) {
  std::vector<std::int64_t>& key = bodies.key;
  append_key(key, node.op);
  append_key(key, node.dtype);
  append_key(key, node.shape);
  append_key(key, node.inputs);
  append_key(key, node.attributes.words());
  append_key(key, node.post_ops);
  bodies.stops_gradient = bodies.stops_gradient || node.op == Op::StopGradient;
  bodies.may_fail = bodies.may_fail || may_fail(node.op, node.attributes);
  bodies.has_complex = bodies.has_complex || is_complex(node.dtype);
  if (can_throw(node.op)) {  // An error names its line.
    append_key(key, node.where.file());
    append_key(key, node.where.line());
  }
  if (const Bodies* inner = node.attributes.bodies()) {
    append_key(key, inner->key);
    bodies.has_rules = bodies.has_rules || inner->has_rules;
    bodies.has_complex = bodies.has_complex || inner->has_complex;
    bodies.stops_gradient = bodies.stops_gradient || inner->stops_gradient;
    bodies.nesting = std::max(bodies.nesting, inner->nesting + 1);
  }
}

bool has_type(const Node& node, const Node& like) {
  return node.dtype == like.dtype && node.shape == like.shape;
}

Fault check_parameters(const Graph& graph, const Node& control, const Graph& body) {
  std::vector<bool> is_seen(control.inputs.size());
  for (const Node& node : body.nodes) {
    if (is_collective(node.op)) return "a body cannot have a collective";
    if (!is_parameter(node.op)) continue;
    const std::size_t k = parameter_of(node);
    if (k >= is_seen.size()) return cat("there is no operand for its body's parameter ", k);
    if (is_seen[k]) return cat("its body has parameter ", k, " twice");
    is_seen[k] = true;
    Node given{Op::Input, graph[control.inputs[k]].dtype, graph[control.inputs[k]].shape};
    if (k == 0 && is_loop(control.op)) given.dtype = DType::Int64;
    if (control.attributes.loop().is_slice(k)) given.shape.erase(given.shape.begin());
    if (!has_type(node, given))
      return cat("its body's parameter ", k, " is ", print_type(node), ", not ", print_type(given));
  }
  return std::nullopt;
}

Fault check_loop(const Graph& graph, const Node& loop) {
  const LoopForm form = loop.attributes.loop();
  const Graph& body = bodies_of(loop)[0];
  if (form.first_captured() > loop.inputs.size() || form.states > body.outputs.size())
    return "it has more states and slices than operands, or than its body has outputs";
  for (std::size_t j = 0; j < form.states; ++j) {
    const Node &first = graph[loop.inputs[1 + j]], &next = body[body.outputs[j]];
    if (!has_type(next, first))
      return cat("state ", j, " starts as ", print_type(first), ", and becomes ", print_type(next));
  }
  if (loop.op == Op::While) {
    if (form.slices > 0 || form.is_reversed || loop.shape.size() == 2)
      return "only a scan has slices or a length, or is reversed";
    if (body.outputs.size() != form.states + 1 ||
        !has_type(body[body.outputs.back()], {Op::Input, DType::Bool}))
      return "its body must return the states, and then one bool";
    return std::nullopt;
  }
  if (loop.shape.size() != 2 && (form.slices > 0 || body.outputs.size() > form.states))
    return "it has rows, so its type must give their number, as bool[100,0] does";
  for (std::size_t k = form.first_slice(); k < form.first_captured(); ++k) {
    const Sizes& shape = graph[loop.inputs[k]].shape;
    if (shape.empty() || shape[0] != length_of(loop))
      return cat("operand ", k, " does not have ", length_of(loop), " rows");
  }
  for (std::size_t i = form.states; i < body.outputs.size(); ++i) {
    if (!is_valid_shape(result_of(loop, 0, i).shape)) return cat("result ", i, " is too large");
  }
  return std::nullopt;
}

Fault check_branches(const std::vector<Graph>& bodies) {
  const Graph &one = bodies.front(), &other = bodies.back();
  const auto agree = [&](ValueId a, ValueId b) { return has_type(one[a], other[b]); };
  if (std::ranges::equal(one.outputs, other.outputs, agree)) return std::nullopt;
  return "its branches return different types";
}

// Whether the value is the mask, with axes of size 1 added to reach this shape's rank.
bool is_mask_for(const Graph& body, ValueId id, std::size_t mask, const Sizes& shape) {
  const Node& source = body[strip_reshapes(body, id)];
  const std::size_t rank = source.shape.size();
  return source.op == Op::Input && parameter_of(source) == 1 + mask && rank <= shape.size() &&
         part(shape, 0, rank) == source.shape &&
         body[id].shape == joined<Sizes>({source.shape, Sizes(shape.size() - rank, 1)});
}

}  // namespace

std::shared_ptr<const Bodies> make_bodies(std::vector<Graph> graphs,
                                          std::shared_ptr<const void> rules) {
  auto bodies = std::make_shared<Bodies>(std::move(graphs), std::move(rules));
  bodies->has_rules = bodies->rules != nullptr;
  for (const Graph& graph : bodies->graphs) {
    append_key(bodies->key, graph.outputs);
    append_key(bodies->key, graph.size());
    for (const Node& node : graph.nodes) take_in(*bodies, node);
  }
  return bodies;
}

void change_bodies(Node& control, const std::function<Graph(Graph)>& change) {
  std::vector<Graph> changed;
  for (const Graph& body : bodies_of(control)) changed.push_back(change(body));
  control.attributes = control.attributes.with_bodies(make_bodies(std::move(changed)));
}

std::int64_t steps_taken(std::int64_t count, std::int64_t length, const LoopForm& form) {
  if (length != kNoLength) count = std::min(count, length);
  if (form.limit > 0) count = std::min(count, form.limit);
  return std::max<std::int64_t>(count, 0);
}

std::size_t result_count(const Node& control) {
  if (is_factorization(control.op)) return factors_of(control).size();
  return bodies_of(control)[0].outputs.size() - (control.op == Op::While ? 1 : 0);
}

Node result_of(const Node& control, ValueId id, std::size_t index) {
  if (is_factorization(control.op)) {
    const Node factor = factors_of(control)[index];
    return {Op::Result,   factor.dtype, factor.shape, {id}, Attributes::of_index(index),
            control.where};
  }
  const Graph& body = bodies_of(control)[0];
  const Node& output = body[body.outputs[index]];
  Node result{Op::Result,   output.dtype, output.shape, {id}, Attributes::of_index(index),
              control.where};
  if (control.op == Op::Scan && index >= control.attributes.loop().states)
    result.shape.insert(result.shape.begin(), length_of(control));
  return result;
}

Fault check_control(const Graph& graph, const Node& control) {
  const Bodies* bodies = control.attributes.bodies();
  const std::size_t count = control.op == Op::Cond ? 2 : 1;
  if (bodies == nullptr || bodies->graphs.size() != count)
    return count == 1 ? "it takes one body" : "it takes two bodies";
  const Sizes& shape = control.shape;
  if (control.dtype != DType::Bool || shape.empty() ||
      shape.size() > (is_loop(control.op) ? 2 : 1) || shape.back() != 0)
    return "its type must be bool[0], or for a scan with rows bool[length,0]";
  const Node first{Op::Input, control.op == Op::Scan ? DType::Int64 : DType::Bool};
  if (control.op != Op::Checkpoint && !has_type(graph[control.inputs[0]], first))
    return cat("its first operand must be ", print_type(first));
  if (Fault fault =
          is_loop(control.op) ? check_loop(graph, control) : check_branches(bodies->graphs))
    return fault;
  for (const Graph& body : bodies->graphs) {
    if (Fault fault = check_parameters(graph, control, body)) return fault;
  }
  return std::nullopt;
}

std::optional<std::size_t> find_mask(Op op, const Attributes& attributes) {
  if (op != Op::While) return std::nullopt;
  const Graph& body = attributes.bodies()->graphs[0];
  const Node& goes_on = body[body.outputs.back()];
  if (goes_on.op != Op::Max) return std::nullopt;
  const std::size_t states = attributes.loop().states;
  const auto mask = static_cast<std::size_t>(std::ranges::find(body.outputs, goes_on.inputs[0]) -
                                             body.outputs.begin());
  if (mask >= states) return std::nullopt;
  for (std::size_t j = 0; j < states; ++j) {
    const Node& next = body[body.outputs[j]];
    if (next.op != (j == mask ? Op::And : Op::Where) ||
        !is_mask_for(body, next.inputs[0], mask, next.shape))
      return std::nullopt;
    const Node& kept = body[next.inputs.back()];
    if (j != mask && (kept.op != Op::Input || parameter_of(kept) != 1 + j)) return std::nullopt;
  }
  return mask;
}

}  // namespace lazuli::ir
