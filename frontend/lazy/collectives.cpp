#include "frontend/lazy/collectives.hpp"

#include <algorithm>

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"

namespace lazuli::frontend {

NodePtr issued(NodePtr node) {
  if (is_collective(node->op) && !node->is_symbolic()) evaluate({&node, 1});
  return node;
}

std::vector<NodePtr> collectives_below(std::span<const NodePtr> nodes) {
  std::vector<NodePtr> found;
  const Capture capture(nodes);
  for (const Capture::Entry& entry : capture.entries()) {
    if (!entry.is_buffer && is_collective(entry.node->op)) found.push_back(*entry.owner);
  }
  std::ranges::stable_sort(found, {}, &Node::serial);
  return found;
}

}  // namespace lazuli::frontend
