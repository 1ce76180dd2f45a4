// Building, calling and walking a Graph.
#include "lazuli/graph.hpp"

#include <set>

#include "backends/registry.hpp"
#include "frontend/driver/reuse.hpp"
#include "frontend/graph/graph_state.hpp"
#include "frontend/lazy/collectives.hpp"
#include "frontend/lazy/evaluate.hpp"
#include "frontend/lazy/ranges.hpp"
#include "frontend/lazy/record.hpp"
#include "frontend/transforms/tape.hpp"
#include "ir/print.hpp"
#include "lazuli/detail/call.hpp"
#include "lazuli/settings.hpp"
#include "passes/complex/split.hpp"

namespace lazuli {

using namespace frontend;
using detail::GraphState;
using Kind = ir::Parameter::Kind;

namespace {

std::shared_ptr<GraphState> make_state(ir::Module module, GraphState::Constants constants) {
  auto state = std::make_shared<GraphState>();
  state->module = std::move(module);
  state->constants = std::move(constants);
  for (ir::ValueId id = 0; id < state->module.graph.size(); ++id) {
    const ir::Node& node = state->module.graph[id];
    if (node.op == ir::Op::Input && state->parameter(node).kind == Kind::Input)
      state->inputs.push_back(id);
  }
  return state;
}

// Without a count, every placeholder is an input.
void check_placeholders(const Capture& capture, std::optional<std::size_t> input_count) {
  std::set<std::string> names;
  for (const Capture::Entry& entry : capture.entries()) {
    const Node& node = *entry.node;
    if (!node.is_symbolic() || !is_leaf(node.op)) continue;
    if (!node.name) fail("the arrays depend on an argument of a function that is being traced");
    if (input_count && names.size() == *input_count && !names.contains(*node.name)) {
      fail("the outputs depend on the placeholder \"", *node.name,
           "\", which is not among the inputs");
    }
    if (!names.insert(*node.name).second)
      fail("two placeholders have the name \"", *node.name, '"');
  }
}

// The last `output_count` roots of the capture are the outputs.
std::shared_ptr<GraphState> state_of(const Capture& capture, std::size_t output_count) {
  ir::Module module{capture.graph(), {}};
  std::vector<ir::ValueId>& outputs = module.graph.outputs;
  outputs.erase(outputs.begin(), outputs.end() - output_count);
  std::set<std::string> names;
  for (const ir::ValueId id : capture.buffers) {
    if (const auto& name = capture.entries()[id].node->name) names.insert(*name);
  }
  for (const ir::ValueId id : capture.scalars) {
    module.graph[id].op = ir::Op::Constant;
    module.graph[id].attributes = capture.entries()[id].node->attributes;
  }

  GraphState::Constants constants;
  std::size_t next_name = 0;
  for (const ir::ValueId id : capture.buffers) {
    const Node& node = *capture.entries()[id].node;
    constants.push_back(node.storage);
    if (node.name) {
      module.parameters.push_back({Kind::Input, *node.name});
      continue;
    }
    while (names.contains(cat('t', next_name))) ++next_name;
    ir::Parameter& tensor = module.parameters.emplace_back(Kind::Stored, cat('t', next_name++));
    if (ir::element_count(node.shape) > GraphState::kMaxInline) continue;
    tensor.kind = Kind::Inline;
    tensor.bytes.resize(node.bytes());
    node.storage->block().read(0, tensor.bytes);
  }
  return make_state(std::move(module), std::move(constants));
}

// A rule may need values that no output does, so the rules go into a second graph. The first stays
// as small as it would be without them, and only says which of its derivatives need one.
void keep_rules(GraphState& state, const std::vector<NodePtr>& inputs,
                const std::vector<NodePtr>& roots) {
  const std::vector<NodePtr> steps = recorded_since(0, roots);
  if (std::ranges::none_of(
          steps, [](const NodePtr& step) { return step->marker || has_rules(step->attributes); }))
    return;
  const std::size_t output_count = state.module.graph.outputs.size();
  const std::set<NodePtr> given(inputs.begin(), inputs.end());
  std::vector<NodePtr> in_order = inputs;
  for (const NodePtr& step : steps) {
    // A rule needs a placeholder that no call would pass.
    if (is_leaf(step->op) && !given.contains(step)) return note_all_lost(state.module);
    if (step->marker) std::ranges::copy(step->marker->values, std::back_inserter(in_order));
    in_order.push_back(step);
  }
  in_order.insert(in_order.end(), roots.end() - output_count, roots.end());

  const Capture capture(in_order);
  const std::shared_ptr<GraphState> whole = state_of(capture, output_count);
  whole->markers = markers_in(capture);
  note_lost_markers(whole->module, whole->markers, state.module);
  state.with_rules = whole;
}

// The first `input_count` roots are the inputs. Without a count, every placeholder is one.
Graph capture_graph(std::vector<NodePtr> roots, std::optional<std::size_t> input_count,
                    std::vector<NodePtr> collectives = {}) {
  const std::size_t output_count = roots.size() - input_count.value_or(0);
  if (collectives.empty()) collectives = collectives_below(roots);
  roots.insert(roots.begin() + input_count.value_or(0), collectives.begin(), collectives.end());
  std::shared_ptr<GraphState> state;
  std::vector<NodePtr> inputs;
  {
    const Capture capture(roots);
    check_placeholders(capture, input_count);
    state = state_of(capture, output_count);
    for (const ir::ValueId id : state->inputs) inputs.push_back(*capture.entries()[id].owner);
  }
  keep_rules(*state, inputs, roots);
  return GraphState::wrap(std::move(state));
}

Graph graph_between(const std::vector<NDArray>& inputs, const std::vector<NDArray>& outputs,
                    SourceLocation where, std::vector<NodePtr> collectives = {}) {
  const Operation operation("Graph", where);
  std::vector<NodePtr> roots = nodes_of(inputs);
  std::set<NodePtr> seen;
  for (const NodePtr& input : roots) {
    if (!input->name)
      fail("input ", seen.size(), " is not a placeholder; make one with lazuli::placeholder");
    if (!seen.insert(input).second) fail("the placeholder \"", *input->name, "\" is given twice");
  }
  for (const NDArray& output : outputs) roots.push_back(Internals::node(output));
  return capture_graph(std::move(roots), inputs.size(), std::move(collectives));
}

// Adds the graph's ops to the recorded graph, with the lines that they came from.
std::vector<NDArray> record_ops(const GraphState& state, const std::vector<NodePtr>& inputs) {
  if (state.with_rules) return record_ops(*state.with_rules, inputs);
  const Device device = inputs.empty() ? default_device() : inputs[0]->device;
  const auto constants = state.constants_on(device);
  const ir::Graph graph = without_fusion(state.module.graph);
  std::vector<NodePtr> nodes;
  MarkerReplay markers(state.markers);
  auto next_input = inputs.begin();
  for (const ir::Node& node : graph.nodes) {
    if (node.op == ir::Op::Input) {
      const auto& constant = (*constants)[node.attributes.parameter()];
      nodes.push_back(constant ? record_buffer(constant, node.dtype, node.shape, device)
                               : *next_input++);
      continue;
    }
    if (NodePtr marked = markers.record_next(node, nodes)) {
      nodes.push_back(std::move(marked));
      continue;
    }
    nodes.push_back(record_again(node, nodes, device));
    if (node.where.line() > 0) nodes.back()->where = node.where;
    issued(nodes.back());
  }
  std::vector<NodePtr> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ir::ValueId output : graph.outputs) outputs.push_back(nodes[output]);
  return arrays_of(refusing_lost_derivatives(state.module, inputs, std::move(outputs)));
}

// Graphs that share a constant, as a model's do for each shape, share its copy on a device.
std::shared_ptr<runtime::Storage> shared_copy(const std::shared_ptr<runtime::Storage>& constant,
                                              runtime::Accelerator* place) {
  if (constant->place() == place || constant->is_borrowed())
    return runtime::placed(constant, place);
  constant->keep_contents();
  const std::array<std::int64_t, 1> key{reinterpret_cast<std::intptr_t>(place)};
  const auto shared = constant->packed(
      key, true, [&] { return runtime::Storage::Pack{runtime::placed(constant, place)}; });
  return shared ? std::const_pointer_cast<runtime::Storage>(shared)
                : runtime::placed(constant, place);
}

}  // namespace

NDArray placeholder(const std::string& name, const Shape& shape, DType dtype,
                    SourceLocation where) {
  const Operation operation("placeholder", where);
  check_dtype(dtype);
  if (name.empty() || name.size() > ir::kMaxNameBytes)
    fail("a name must have 1 to ", ir::kMaxNameBytes, " bytes");
  NodePtr node = record_parameter(ir::Op::Input, dtype, shape, default_device(), 0);
  node->name = std::make_unique<const std::string>(name);
  return Internals::wrap(std::move(node));
}

NDArray detail::placeholder_like(const NDArray& x, std::size_t number) {
  NDArray input =
      placeholder(cat("input_", number), x.shape(), x.dtype(), SourceLocation::unknown());
  Internals::node(input)->device = x.device();
  return input;
}

Graph Graph::traced(const std::function<Ends()>& record) {
  const Tracing tracing(Tracing::Kind::Compile);
  const auto [inputs, outputs] = record();
  return graph_between(inputs, outputs, SourceLocation::unknown(), tracing.collectives());
}

Graph GraphState::wrap(ir::Module module, Constants constants) {
  return wrap(make_state(std::move(module), std::move(constants)));
}

std::vector<NodePtr> GraphState::checked(const std::vector<NDArray>& given) const {
  const ir::Printer printer(module.graph, module.parameters);
  if (given.size() != inputs.size()) {
    const std::string signature =
        join(inputs, ", ", [&](ir::ValueId id) { return printer.name(id); });
    fail("the graph takes ", inputs.size(), " inputs (", signature, "), not ", given.size());
  }
  std::vector<NodePtr> nodes = nodes_of(given);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const ir::Node& expected = module.graph[inputs[i]];
    if (nodes[i]->dtype != expected.dtype || nodes[i]->shape != expected.shape) {
      fail("the input ", printer.name(inputs[i]), " must be ", ir::print_type(expected), ", not ",
           ir::print_type({ir::Op::Input, nodes[i]->dtype, nodes[i]->shape}));
    }
    if (nodes[i]->device != nodes[0]->device)
      fail("the inputs are on different devices; move one with to()");
  }
  return nodes;
}

void GraphState::move_to(Constants& constants, const ir::Graph& graph, Device device) {
  runtime::Accelerator* place = backends::place_of(device);
  for (const ir::Node& node : graph.nodes) {
    if (node.op != ir::Op::Input) continue;
    const auto& given = constants[node.attributes.parameter()];
    if (!given || given->place() != nullptr || place == nullptr || !is_integer(node.dtype))
      continue;
    const auto copy = shared_copy(given, place);
    if (itemsize(node.dtype) > 1)
      copy->note_range(range_before_upload(given->contents(), node.dtype), node.dtype);
    constants[node.attributes.parameter()] = copy;
  }
  for (auto& constant : constants) {
    if (constant && constant->place() != place) constant = shared_copy(constant, place);
  }
}

std::vector<runtime::Binding> GraphState::bindings(const Constants& constants,
                                                   const std::vector<NodePtr>& inputs) {
  std::vector<runtime::Binding> all;
  all.reserve(constants.size());
  auto next = inputs.begin();
  for (const auto& constant : constants)
    all.push_back(
        {.storage = constant ? constant : (*next++)->storage, .is_constant = constant != nullptr});
  return all;
}

std::shared_ptr<const GraphState::Constants> GraphState::constants_on(Device device) const {
  return copies.find_or_make(ir::Dims{backends::device_id(device)}, [&] {
    auto placed = std::make_shared<Constants>(constants);
    move_to(*placed, module.graph, device);
    return placed;
  });
}

GraphState::Arguments GraphState::bind(const std::vector<NDArray>& given) const {
  const std::vector<NodePtr> nodes = checked(given);
  evaluate(nodes);
  const Device device = nodes.empty() ? default_device() : nodes[0]->device;
  return {device, bindings(*constants_on(device), nodes)};
}

Graph::Graph(const std::vector<NDArray>& inputs, const std::vector<NDArray>& outputs,
             SourceLocation where)
    : Graph(graph_between(inputs, outputs, where)) {}

Graph Graph::of(const std::vector<NDArray>& outputs, SourceLocation where) {
  const Operation operation("Graph::of", where);
  return capture_graph(nodes_of(outputs), std::nullopt);
}

std::vector<NDArray> Graph::operator()(const std::vector<NDArray>& inputs,
                                       SourceLocation where) const {
  const Operation operation("Graph", where);
  const std::vector<NodePtr> nodes = state_->checked(inputs);
  if (Tracing::current() != kNoTrace || std::ranges::any_of(nodes, &Node::is_symbolic))
    return record_ops(*state_, nodes);

  const GraphState::Arguments arguments = state_->bind(inputs);
  const PlanSettings settings = PlanSettings::current();
  ir::Dims key;
  append_plan_key(key, arguments.device, settings);
  const auto executable = state_->plans.find_or_make(key, [&] {
    return build_executable(state_->module.graph, arguments.device, settings,
                            state_->module.parameters);
  });
  return run_to_arrays(*executable, arguments.bindings, {}, arguments.device,
                       ir::complex_outputs(state_->module.graph));
}

std::size_t Graph::size() const { return state_->module.graph.nodes.size(); }

GraphNode Graph::node(std::size_t position) const {
  const Operation operation("Graph::node", SourceLocation::unknown());
  if (position >= size()) fail("position ", position, " is past the graph's ", size(), " nodes");
  const ir::Graph& graph = state_->module.graph;
  const auto id = static_cast<ir::ValueId>(position);
  const ir::Node& node = graph[id];
  const ir::Parameter* parameter = node.op == ir::Op::Input ? &state_->parameter(node) : nullptr;
  return {.op = std::string(parameter && parameter->kind != Kind::Input ? "tensor"
                                                                        : info(node.op).name),
          .name = parameter ? parameter->name : "",
          .dtype = node.dtype,
          .shape = node.shape,
          .operands = {node.inputs.begin(), node.inputs.end()},
          .text = ir::Printer(graph, state_->module.parameters).summary(id),
          .where = node.where,
          .kernel = node.is_stored() ? std::optional<std::size_t>(node.kernel) : std::nullopt};
}

std::vector<std::size_t> Graph::inputs() const {
  return {state_->inputs.begin(), state_->inputs.end()};
}

std::vector<std::size_t> Graph::outputs() const {
  return {state_->module.graph.outputs.begin(), state_->module.graph.outputs.end()};
}

Graph Graph::after(std::string_view pass) const {
  const Operation operation("Graph::after", SourceLocation::unknown());
  const std::span<const passes::Pass> pipeline = passes::pipeline();
  const passes::Pass& last =
      pass == "all" ? pipeline.back() : pipeline[find_pass({"Graph::after"}, pass, ", or all")];
  ir::Module module{{}, state_->module.parameters};
  optimise(state_->module.graph, default_device(), PlanSettings::current(),
           [&](const passes::Pass& done, const ir::Graph& graph) {
             if (&done == &last)
               module.graph = passes::with_complex_ends(graph, state_->module.graph);
           });
  note_lost_stops(state_->module, module);
  const auto state = make_state(std::move(module), state_->constants);
  state->with_rules = state_->with_rules ? state_->with_rules : state_;
  return GraphState::wrap(state);
}

}  // namespace lazuli
