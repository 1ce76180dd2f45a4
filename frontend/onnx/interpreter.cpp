#include "frontend/onnx/interpreter.hpp"

#include <algorithm>
#include <set>

#include "frontend/onnx/operator.hpp"
#include "frontend/onnx/quantized_weights.hpp"
#include "frontend/onnx/seeds.hpp"

namespace lazuli::onnx {
namespace {

constexpr std::int64_t kLightElements = 4096;
// A few bytes of a file can ask for a constant of any size.
constexpr std::int64_t kMaxFoldedElements = std::int64_t{1} << 28;

template <class Predicate>
bool all_nodes(const Graph& graph, Predicate predicate) {
  for (std::size_t i = 0; i < graph.size(); ++i) {
    if (!predicate(graph.node(i))) return false;
  }
  return true;
}

// A constant that every call will read. Views of weights stay views, which libraries read in place.
NDArray folded(const NDArray& x, bool is_weight) {
  if (x.is_evaluated() || x.size() > kMaxFoldedElements) return x;
  const Graph work = Graph::of({x});
  const auto is_view = [](const GraphNode& node) {
    return node.op == "tensor" || node.op == "transpose" || node.op == "reshape";
  };
  if (all_nodes(work, is_view) || (is_weight && dequantizes(work))) return x;
  if (!is_light(work)) return work()[0].to(Device::reference());
  eval(x);
  return x;
}

Values expand(const Node& node, Call& call) {
  Arrays inputs;
  for (int i = 0; i < call.input_count(); ++i)
    inputs.push_back(call.has(i) ? call.value(i).tensor() : NDArray());
  Values results = call.run(function_body(node, inputs), {});
  for (int i = 0; i < call.output_count(); ++i) {
    if (!call.wants(i)) results.emplace(results.begin() + i);
  }
  return results;
}

Values apply(const Node& node, Call& call) {
  if (node.op == nullptr) return expand(node, call);
  const Operator::Function& function = node.op->run;
  if (const auto* general = std::get_if<Values (*)(Call&)>(&function)) return (*general)(call);
  if (const auto* single = std::get_if<NDArray (*)(Call&)>(&function))
    return {{(*single)(call), call.stage()}};
  Values results;
  for (NDArray& array : std::get<Arrays (*)(Call&)>(function)(call))
    results.push_back({std::move(array), call.stage()});
  return results;
}

}  // namespace

Value Value::sequence_of(Values items) {
  Stage stage = Stage::Load;
  for (const Value& item : items) stage = std::max(stage, item.stage);
  return {{}, stage, std::make_shared<const Values>(std::move(items))};
}

const NDArray& Value::tensor() const {
  if (items) fail("it needs a tensor, and was given a sequence");
  return array;
}

const Values& Value::sequence() const {
  if (!items) fail("it needs a sequence, and was given a tensor");
  return *items;
}

NDArray as_number(const NDArray& x) {
  if (is_floating(x.dtype())) return full(x.shape(), x.item<double>(), x.dtype());
  if (x.dtype() == DType::UInt64) return full(x.shape(), x.item<std::uint64_t>(), x.dtype());
  return full(x.shape(), x.item<std::int64_t>(), x.dtype());
}

NDArray Data::contents(const Value& value) const {
  return value.stage == Stage::Run && resolve ? resolve(value.tensor()) : value.tensor();
}

// A number that depends on shapes stays in a buffer, so that other shapes find the same kernels.
NDArray Data::operand(const Value& value) const {
  const NDArray& x = value.tensor();
  if (value.stage == Stage::Run) return x;
  const frontend::DefaultDevice place(device);
  if (value.stage == Stage::Load && x.size() == 1) return as_number(x);
  const auto stays_narrow = [&] {
    return value.stage == Stage::Load && !x.is_evaluated() && x.ndim() > 1 &&
           dequantizes(Graph::of({x}));
  };
  if (x.size() <= kLightElements && !stays_narrow()) eval(x);
  return x.device() == device ? x : recorded(Graph::of({x}), {}, device)[0];
}

const Value* Frame::find(const std::string& name) const {
  if (const auto found = values_.find(name); found != values_.end()) return &found->second;
  return outer_ != nullptr ? outer_->find(name) : nullptr;
}

const Value& Frame::at(const std::string& name) const {
  const Value* value = find(name);
  if (value == nullptr) fail("nothing in the model computes \"", name, '"');
  return *value;
}

void Frame::define(const std::string& name, Value value) {
  values_.erase(name);  // Assigning would move the new array to the old one's scope.
  values_.emplace(name, std::move(value));
}

void Frame::run(const Node& node) {
  Values inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Value() : at(name));
  if (!inputs.empty() && node.inputs.back() == kRandomKeys)
    inputs.back().array = key_for(node, inputs.back().tensor(), data_.draws[node.where.line()]++);
  Call call(node, std::move(inputs), *this);
  const frontend::DefaultDevice place(call.stage() == Stage::Run ? data_.device
                                                                 : Device::reference());
  Values results = apply(node, call);
  for (int i = 0; i < call.output_count(); ++i) {
    if (!call.wants(i)) continue;
    if (i >= std::ssize(results) || !results[i].exists())
      fail("its output \"", node.outputs[i], "\" is not supported with these attributes");
    define(node.outputs[i], std::move(results[i]));
  }
}

Values run_body(const Body& body, Values inputs, const Data& data, const Frame* outer) {
  Frame frame(data, outer);
  for (const auto& [name, constant] : body.constants) frame.define(name, {constant});
  for (std::size_t i = 0; i < inputs.size(); ++i)
    frame.define(body.inputs[i], std::move(inputs[i]));
  const auto show = [&](const Names& names) {
    for (const std::string& name : names) {
      if (!name.empty() && outer == nullptr && data.watch) data.watch(name, frame.at(name));
    }
  };
  show(body.inputs);
  for (const Node& node : body.nodes) {
    frame.run(node);
    show(node.outputs);
    // An array that a variable still holds might be stored.
    for (const std::string& name : node.last_reads) frame.forget(name);
  }
  Values outputs;
  for (const std::string& name : body.outputs) outputs.push_back(frame.at(name));
  return outputs;
}

void fold_constants(Body& body) {
  const Data data;
  std::optional<Frame> frame(std::in_place, data, nullptr);
  for (auto& [name, constant] : std::exchange(body.constants, {})) frame->define(name, {constant});
  const auto is_known = [&](const std::string& name) { return frame->find(name) != nullptr; };
  std::set<std::string> needed(body.outputs.begin(), body.outputs.end());
  std::erase_if(body.nodes, [&](const Node& node) {
    if (std::ranges::all_of(node.reads, is_known)) {
      frame->run(node);
      // Weights that the model itself rounds are kept as their integers.
      if (node.op != nullptr && node.op->name.ends_with("QuantizeLinear") &&
          !node.outputs.empty() && !node.outputs[0].empty())
        frame->define(node.outputs[0],
                      {as_weight(folded(frame->at(node.outputs[0]).array, false))});
      const auto is_tensor = [&](const auto& name) {
        return name.empty() || !frame->at(name).items;
      };
      if (std::ranges::all_of(node.outputs, is_tensor)) return true;
      for (const std::string& name : node.outputs) frame->forget(name);
    }
    needed.insert(node.reads.begin(), node.reads.end());
    return false;
  });
  for (const std::string& name : needed) {
    if (is_known(name)) body.constants.emplace(name, as_weight(frame->at(name).array));
  }
  frame.reset();  // So that what a constant was made from is freed as soon as it is.
  const std::set<std::string> weights = names_of_weights(body);
  for (auto& [name, constant] : body.constants)
    detail::replace(constant, as_weight(folded(constant, weights.contains(name))));
}

bool is_light(const Graph& graph) {
  return all_nodes(graph, [](const GraphNode& node) {
    return node.op != "result" && ir::element_count(node.shape) <= kLightElements;
  });
}

}  // namespace lazuli::onnx
