// Leaves a checked model with operators alone, in the forms of opset 7 or later. libonnx does the
// work, except where it would change the model's meaning.
#include <onnx/checker.h>
#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>

#include "frontend/onnx/proto.hpp"

namespace lazuli::onnx {
namespace {

// Shape inference multiplies sizes without a check, and then divides by the product.
void refuse_huge_numbers(const proto::NodeProto& node) {
  for (const proto::AttributeProto& attribute : node.attribute()) {
    const auto fits = [](std::int64_t number) { return std::in_range<std::int32_t>(number); };
    // These two take the largest number for "to the end".
    const bool is_bound = attribute.name() == "starts" || attribute.name() == "ends";
    if (!fits(attribute.i()) || (!is_bound && !std::ranges::all_of(attribute.ints(), fits)))
      fail("the attribute ", attribute.name(), " of ", node.op_type(), " is out of range");
  }
}

// Shape inference reads the small tensors, and trusts them.
void check_tensors(proto::GraphProto& graph) {
  const auto check = [](const proto::TensorProto& tensor) {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL)
      proto::checker::check_tensor(tensor, proto::checker::CheckerContext());
  };
  std::ranges::for_each(graph.initializer(), check);
  for_each_node(graph, [&](const proto::NodeProto& node) {
    for (const proto::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_t()) check(attribute.t());
      std::ranges::for_each(attribute.g().initializer(), check);
    }
  });
}

}  // namespace

// The converter misplaces an operand that is broadcast from an axis, and refuses sizes that are not
// fixed, and recurrent layers with an `output_sequence`. So such nodes wait in another domain, and
// their operators read the old attributes. Nodes keep the file's own opset, since the converter
// overlooks that PRelu changed its meaning.
void convert_to_oldest_opset(proto::ModelProto& model) {
  const std::string aside = "lazuli.unconverted";
  const int opset = opsets_of(model).at("");
  for_each_node(*model.mutable_graph(), refuse_huge_numbers);
  check_tensors(*model.mutable_graph());
  model.clear_functions();  // The converter drops them, and inference would follow a cycle.
  // The shapes that a file gives for what it computes are often stale.
  model.mutable_graph()->clear_value_info();
  for (proto::ValueInfoProto& output : *model.mutable_graph()->mutable_output()) {
    if (output.type().has_tensor_type())
      output.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  proto::shape_inference::InferShapes(model);
  for_each_node(*model.mutable_graph(), [&](proto::NodeProto& node) {
    const proto::OpSchema* schema = node.domain().empty() ? schema_of(node) : nullptr;
    if (schema == nullptr) return;
    if (schema->attributes().contains("broadcast") ||
        schema->attributes().contains("output_sequence") || precedes_its_opset(node))
      node.set_domain(aside);
  });
  model = proto::version_conversion::ConvertVersion(model, kOldestOpset);
  int number = 1;  // A node that the converter has added passes for the one before it.
  for_each_node(*model.mutable_graph(), [&](proto::NodeProto& node) {
    if (node.domain() == aside) node.clear_domain();
    if (origin_of(node).number == 0) set_origin(node, {number, opset});
    number = origin_of(node).number;
  });
}

// The inliner drops the attributes that a call leaves to its function's defaults. Which those are
// shows only once the function around the call is inlined, so this goes a level at a time: a sign
// before its overload hides a call from the inliner until its turn.
void inline_functions(proto::ModelProto& model) {
  if (model.functions().empty()) return;
  const auto hide = [](proto::NodeProto& node) { node.set_overload('-' + node.overload()); };
  for_each_node(*model.mutable_graph(), hide);
  auto functions = model.functions();
  for (proto::FunctionProto& function : functions) {
    for_each_node(function, hide);
    for (proto::AttributeProto& fallback : *function.mutable_attribute_proto()) {
      if (fallback.has_g()) for_each_node(*fallback.mutable_g(), hide);
    }
    function.set_overload('+' + function.overload());
  }
  while (true) {
    bool has_calls = false;
    for_each_node(*model.mutable_graph(), [&](proto::NodeProto& node) {
      if (!node.overload().starts_with('-')) return;
      const std::string shown = '+' + node.overload().substr(1);
      const auto callee =
          std::ranges::find_if(functions, [&](const proto::FunctionProto& function) {
            return function.name() == node.op_type() && domain_of(function) == domain_of(node) &&
                   function.overload() == shown;
          });
      node.set_overload(callee != functions.end() ? shown : "");
      if (callee == functions.end()) return;
      for (const proto::AttributeProto& fallback : callee->attribute_proto())
        add_default(node, fallback);
      has_calls = true;
    });
    if (!has_calls) return;
    *model.mutable_functions() = functions;
    proto::inliner::InlineLocalFunctions(model);
  }
}

}  // namespace lazuli::onnx
