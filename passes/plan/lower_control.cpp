#include "passes/plan/lower_control.hpp"

#include "ir/control.hpp"
#include "ir/verify_plan.hpp"
#include "passes/plan/lower.hpp"
#include "passes/plan/make_plan.hpp"
#include "passes/scalar/scalarize.hpp"

namespace lazuli::passes {

ir::Step lower_control(const ir::Graph& graph, const std::vector<ir::ValueId>& results,
                       const ir::Target& target, bool forms_bands) {
  const ir::Node& control = graph[graph[results[0]].inputs[0]];
  const ir::LoopForm form = control.attributes.loop();
  const std::vector<ir::Graph>& bodies = ir::bodies_of(control);
  auto parts = std::make_shared<ir::ControlParts>(
      control.op, form, ir::may_fail(control.op, control.attributes), control.inputs.size());
  for (std::size_t k = form.first_slice(); k < form.first_captured(); ++k) {
    const ir::Node& whole = graph[control.inputs[k]];
    parts->slice_bytes.push_back(
        ir::byte_count(ir::part(whole.shape, 1, whole.shape.size()), whole.dtype));
  }
  for (std::size_t index = 0; index < results.size(); ++index)
    parts->output_bytes.push_back(bodies[0][bodies[0].outputs[index]].bytes());

  if (control.boundary == ir::Boundary::InRegisters) {
    parts->program = scalarize(control, target.thresholds).value();
  } else {
    for (const ir::Graph& body : bodies) {
      auto plan = std::make_shared<ir::Plan>(
          make_plan(body, lower(body, target, forms_bands), target, forms_bands, form));
      if (const auto fault = ir::check_plan(*plan))
        internal_error(cat("in a body's plan, ", *fault));
      parts->plans.push_back(std::move(plan));
    }
  }

  ir::Step step{
      0, ir::Control{ir::length_of(control), std::move(parts)}, {}, control.inputs.size()};
  for (const ir::ValueId input : control.inputs)
    step.buffers.push_back(ir::strip_reshapes(graph, input));
  for (const ir::ValueId result : results) step.buffers.push_back(result);
  return step;
}

}  // namespace lazuli::passes
