// A function that was recorded on stand-ins. A transform goes through its steps, and records
// something else for each.
#pragma once

#include <unordered_map>
#include <vector>

#include "frontend/lazy/weak.hpp"
#include "lazuli/detail/transform.hpp"

namespace lazuli::frontend {

using detail::Arrays;

struct Tape {
  // Calls `function` on stand-ins that have the types of these arrays.
  Tape(const detail::ArrayFunction& function, const Forms& like, Tracing::Kind kind);

  std::vector<NodePtr> variables;  // One for each form.
  // All that depends on a variable, and every collective, in the order of recording. Such nodes are
  // never evaluated, so they never change.
  std::vector<NodePtr> steps;
  // The forms of the results, and the positions of the weak ones.
  std::vector<NodePtr> results;
  std::vector<std::size_t> weak_results;
};

// The symbolic nodes below the roots that were recorded after `start`, in order. The values of a
// marker count as its operands.
std::vector<NodePtr> recorded_since(std::uint64_t start, std::vector<NodePtr> roots);

// What stands for each variable and step of a tape. Any other node stands for itself.
class Substitution {
 public:
  void set(const NodePtr& traced, NodePtr value) { values_[traced.get()] = std::move(value); }
  [[nodiscard]] bool has(const NodePtr& traced) const { return values_.contains(traced.get()); }
  [[nodiscard]] const NodePtr& operator()(const NodePtr& traced) const;
  [[nodiscard]] NodeList operator()(const NodeList& traced) const;

  // Records the step again, on what stands for its operands.
  [[nodiscard]] NodePtr replay(const Node& step) const;

 private:
  std::unordered_map<const Node*, NodePtr> values_;
};

// `x`, with the marker on it if a transform could still meet that.
NodePtr record_marker(NodePtr x, Marker marker);
// The results among `values`, which follow the rule's arguments, each with its marker.
Arrays marked_results(const std::shared_ptr<const CustomRule>& rule, const NodeList& values);

Arrays arrays_of(std::span<const NodePtr> nodes);

}  // namespace lazuli::frontend
