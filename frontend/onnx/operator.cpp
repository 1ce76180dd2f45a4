#include "frontend/onnx/operator.hpp"

#include <algorithm>

namespace lazuli::onnx {
namespace {

// Lists of sizes, axes and scales are short. This keeps a wrong input from being copied whole.
constexpr std::int64_t kMaxList = std::int64_t{1} << 20;

}  // namespace

const Operator* find_operator(std::string_view name) {
  static const auto table = [] {
    std::map<std::string_view, Operator> all;
    for (const auto family :
         {activation_operators,    attention_operators,       block_weight_operators,
          classical_operators,     control_operators,         detection_operators,
          elementwise_operators,   fused_attention_operators, fused_layer_operators,
          indexing_operators,      layout_operators,          linear_operators,
          normalization_operators, quantization_operators,    quantized_layer_operators,
          random_operators,        recurrent_operators,       reduction_operators,
          region_operators,        sampling_operators,        sequence_operators,
          signal_operators,        source_operators,          tree_operators,
          window_operators}) {
      for (const Operator& op : family()) all.emplace(op.name, op);
    }
    return all;
  }();
  const auto found = table.find(name);
  return found != table.end() ? &found->second : nullptr;
}

bool Operator::knows(std::string_view attribute) const {
  return cat(' ', attributes, ' ').find(cat(' ', attribute, ' ')) != std::string::npos;
}

Call::Call(const Node& node, Values inputs, Frame& frame)
    : node_(node),
      inputs_(std::move(inputs)),
      frame_(frame),
      operation_(std::in_place, node.label, node.where) {
  const Reads reads = node.op != nullptr ? node.op->reads : Reads::Everything;
  for (int i = 0; i < input_count(); ++i) {
    if (reads == Reads::TypeOfSecond && i == 1) continue;
    stage_ = std::max(stage_, inputs_[i].stage);
  }
  if (reads == Reads::ShapeOfFirst) stage_ = std::min(stage_, Stage::Trace);
  // A subgraph may read anything around it.
  for (const std::string& name : node.reads) {
    const bool is_input = std::ranges::find(node.inputs, name) != node.inputs.end();
    if (const Value* outer = is_input ? nullptr : frame.find(name))
      stage_ = std::max(stage_, outer->stage);
  }
}

bool Call::has(int input) const { return input < input_count() && inputs_[input].exists(); }
bool Call::wants(int output) const {
  return output < output_count() && !node_.outputs[output].empty();
}

const Value& Call::value(int input) const {
  if (!has(input)) fail("it needs input ", input);
  return inputs_[input];
}

NDArray Call::array_of(const Value& value) const {
  return stage_ == Stage::Run ? frame_.data().operand(value) : value.tensor();
}

NDArray Call::operator[](int input) const { return array_of(value(input)); }

NDArrayOrScalar Call::input_or(int input, int number) const {
  return has(input) ? NDArrayOrScalar((*this)[input]) : number;
}

Arrays Call::all_inputs() const {
  Arrays arrays;
  for (int i = 0; i < input_count(); ++i) arrays.push_back((*this)[i]);
  return arrays;
}

Arrays Call::sequence(int input) const {
  Arrays arrays;
  for (const Value& item : value(input).sequence()) arrays.push_back(array_of(item));
  return arrays;
}

NDArray Call::evaluated(int input) const {
  return array_of({frame_.data().contents(value(input)), value(input).stage});
}

NDArray Call::one(int input) const {
  if (value(input).tensor().size() != 1)
    fail("input ", input, " must have one element, not the shape ", shape(input));
  return frame_.data().contents(value(input));
}

NDArray Call::list(int input) const {
  if (value(input).tensor().size() > kMaxList)
    fail("input ", input, " must be a short list, not of the shape ", shape(input));
  return frame_.data().contents(value(input));
}

bool Call::is_true(const Value& condition) const {
  if (condition.tensor().size() != 1)
    fail("a condition must have one element, not the shape ", condition.tensor().shape());
  return frame_.data().contents(condition).item<bool>();
}

Shape Call::integers(std::string_view name, std::size_t count, std::int64_t fallback) const {
  if (!has(name)) return Shape(count, fallback);
  const auto& list = attribute<Shape>(name);
  if (list.size() != count) fail("the ", name, ' ', list, " must have ", count, " numbers");
  return list;
}

std::optional<Shape> Call::integers(std::string_view name, int input) const {
  if (has(name)) return attribute<Shape>(name);
  return has(input) ? std::optional(integers(input)) : std::nullopt;
}

std::int64_t Call::axis(std::int64_t given) const {
  return frontend::normalize_axis(given, value(0).tensor());
}

Values Call::run(const Body& body, Values inputs) {
  if (inputs.size() != body.inputs.size())
    fail("a subgraph takes ", body.inputs.size(), " inputs, and is given ", inputs.size());
  operation_.reset();
  Values outputs = run_body(body, std::move(inputs), frame_.data(), &frame_);
  operation_.emplace(node_.label, node_.where);
  return outputs;
}

Arrays Call::run_as(std::string_view op, const Arrays& inputs) const {
  Node node = as_standard_operator(node_, op);
  Frame frame(frame_.data(), nullptr);
  node.reads = node.inputs = {};
  for (const NDArray& input : inputs) {
    node.inputs.push_back(input.is_valid() ? cat(node.inputs.size()) : "");
    if (input.is_valid()) frame.define(node.inputs.back(), {input, stage_});
  }
  frame.run(node);
  Arrays results;
  for (const std::string& name : node.outputs)
    results.push_back(name.empty() ? NDArray() : frame.at(name).tensor());
  return results;
}

}  // namespace lazuli::onnx
