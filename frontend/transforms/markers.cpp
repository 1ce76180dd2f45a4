#include "frontend/transforms/markers.hpp"

#include <unordered_map>

#include "frontend/transforms/tape.hpp"

namespace lazuli::frontend {

using ir::ValueId;

Markers markers_in(const Capture& capture) {
  std::unordered_map<const Node*, ValueId> ids;
  for (const Capture::Entry& entry : capture.entries())
    ids.emplace(entry.node, static_cast<ValueId>(ids.size()));
  Markers markers;
  for (const Capture::Entry& entry : capture.entries()) {
    const Marker* marker = entry.node->marker.get();
    if (marker == nullptr) continue;
    GraphMarker& kept = markers[ids.at(entry.node)] = {marker->rule, {}, marker->result};
    for (const NodePtr& value : marker->values) kept.values.push_back(ids.at(value.get()));
  }
  return markers;
}

NodePtr MarkerReplay::record_next(const ir::Node& node, std::span<const NodePtr> recorded) {
  const auto found = markers_.find(static_cast<ValueId>(recorded.size()));
  if (found == markers_.end()) return nullptr;
  const GraphMarker& marker = found->second;
  std::shared_ptr<const CustomRule>& rule = copies_[marker.rule.get()];
  if (marker.rule && !rule) rule = std::make_shared<CustomRule>(*marker.rule);
  NodeList values;
  for (const ValueId id : marker.values) values.push_back(recorded[id]);
  return record_marker(recorded[node.inputs[0]], {rule, std::move(values), marker.result});
}

}  // namespace lazuli::frontend
