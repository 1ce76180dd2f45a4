// The rules for derivatives in a Graph. A custom_vjp is C++ code, and the passes remove
// stop_gradient, so IR text can lack either. Its inputs then say which outputs cannot be
// differentiated by them: see ir::Parameter::lost_rules.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "frontend/lazy/capture.hpp"
#include "ir/module.hpp"

namespace lazuli::frontend {

// A Marker whose values are those of an ir::Graph.
struct GraphMarker {
  std::shared_ptr<const CustomRule> rule;
  ir::Operands values;
  std::size_t result = 0;
};
using Markers = std::map<ir::ValueId, GraphMarker>;

// The capture must include the markers' values.
Markers markers_in(const Capture& capture);

// Puts a graph's markers back, while one call of it is recorded.
class MarkerReplay {
 public:
  explicit MarkerReplay(const Markers& markers) : markers_(markers) {}

  // `node` follows the nodes that are `recorded` so far. Null if it has no marker.
  NodePtr record_next(const ir::Node& node, std::span<const NodePtr> recorded);

 private:
  const Markers& markers_;
  // The transforms tell calls apart by their rules, so each replay has its own.
  std::map<const CustomRule*, std::shared_ptr<const CustomRule>> copies_;
};

// Notes in the inputs of `module` that it lacks the markers of `whole`, which has the same inputs
// and outputs.
void note_lost_markers(const ir::Module& whole, const Markers& markers, ir::Module& module);
// The same for any stop_gradient that the passes have removed since `before`.
void note_lost_stops(const ir::Module& before, ir::Module& module);
// Notes that any derivative of the module may need a rule that it lacks.
void note_all_lost(ir::Module& module);
// Whether a graph that was captured from recorded ops had markers, which it shows as reshapes that
// change nothing.
bool had_markers(const ir::Graph& graph);

// The outputs of a recorded call, marked so that a derivative which needs a lost rule throws.
std::vector<NodePtr> refusing_lost_derivatives(const ir::Module& module,
                                               std::span<const NodePtr> inputs,
                                               std::vector<NodePtr> outputs);

}  // namespace lazuli::frontend
