// The rules for derivatives in a Graph. A custom_vjp is C++ code, and the passes remove
// stop_gradient, so IR text can lack either. Its inputs then say which outputs cannot be
// differentiated by them: see ir::Parameter::lost_rules.
#pragma once

#include <span>
#include <vector>

#include "frontend/transforms/markers.hpp"
#include "ir/module.hpp"

namespace lazuli::frontend {

// Notes in the inputs of `module` that it lacks the markers of `whole`, which has the same inputs
// and outputs.
void note_lost_markers(const ir::Module& whole, const Markers& markers, ir::Module& module);
// The same for any stop_gradient that the passes have removed since `before`.
void note_lost_stops(const ir::Module& before, ir::Module& module);
// Notes that any derivative of the module may need a rule that it lacks.
void note_all_lost(ir::Module& module);
// Whether they are those of a control op with markers in a body.
bool has_rules(const ir::Attributes& attributes);
// Whether a graph that was captured from recorded ops had markers, which it shows as reshapes that
// change nothing.
bool had_markers(const ir::Graph& graph);

// The outputs of a recorded call, marked so that a derivative which needs a lost rule throws.
std::vector<NodePtr> refusing_lost_derivatives(const ir::Module& module,
                                               std::span<const NodePtr> inputs,
                                               std::vector<NodePtr> outputs);

}  // namespace lazuli::frontend
