// The markers of custom_vjp, kept beside an ir::Graph, which has only reshapes in their places. A
// Graph keeps them so, and a control op has a list of them, one for each body, as its `rules`.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "frontend/lazy/capture.hpp"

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

}  // namespace lazuli::frontend
