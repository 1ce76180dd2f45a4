// Leaves a checked model with operators alone, in the forms of opset 7 or later. libonnx does the
// work, except where it would change the model's meaning.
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

}  // namespace

// The converter misplaces an operand that is broadcast from an axis, and refuses sizes that are not
// fixed. So such nodes wait in another domain, and their operators read the old attributes.
void convert_to_oldest_opset(proto::ModelProto& model) {
  const std::string aside = "lazuli.unconverted";
  const Opsets opsets = opsets_of(model);
  for_each_node(*model.mutable_graph(), refuse_huge_numbers);
  model.clear_functions();  // The converter drops them, and inference would follow a cycle.
  proto::shape_inference::InferShapes(model);
  for_each_node(*model.mutable_graph(), [&](proto::NodeProto& node) {
    const proto::OpSchema* schema = schema_of(node, opsets);
    if (schema != nullptr && schema->attributes().contains("broadcast")) node.set_domain(aside);
  });
  model = proto::version_conversion::ConvertVersion(model, kOldestOpset);
  for_each_node(*model.mutable_graph(), [&](proto::NodeProto& node) {
    if (node.domain() == aside) node.clear_domain();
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
    proto::inliner::InlineLocalFunctions(model, true);
  }
}

}  // namespace lazuli::onnx
