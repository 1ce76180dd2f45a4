#include "frontend/lazy/small_constants.hpp"

#include "frontend/lazy/capture.hpp"
#include "frontend/lazy/evaluate.hpp"

namespace lazuli::frontend {
namespace {

// Such weights stay narrow, so that a product can multiply integers.
bool may_be_quantized(const Node& node) {
  constexpr std::size_t kFewest = 64;
  return ir::is_byte(node.dtype) && node.bytes() >= kFewest;
}

std::vector<bool> find_small_constants(const Capture& capture) {
  constexpr std::size_t kSmall = std::size_t{64} << 10;
  const auto& entries = capture.entries();
  std::vector<bool> is_small(entries.size()), has_buffer(entries.size()), found(entries.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    const Node& node = *entries[id].node;
    is_small[id] = !node.is_symbolic() && !node.is_borrowed() && node.bytes() <= kSmall;
    has_buffer[id] = entries[id].is_buffer;
    for (const ir::ValueId input : capture.inputs_of(entries[id])) {
      is_small[id] = is_small[id] && is_small[input] &&
                     !(node.op == ir::Op::Cast && may_be_quantized(*entries[input].node));
      has_buffer[id] = has_buffer[id] || has_buffer[input];
    }
  }
  for (std::size_t id = entries.size(); id-- > 0;) {
    const Node& node = *entries[id].node;
    if (!node.is_symbolic() && !(found[id] && class_of(node.op) == ir::OpClass::View)) continue;
    for (const ir::ValueId input : capture.inputs_of(entries[id]))
      found[input] = is_small[input] && has_buffer[input];
  }
  return found;
}

}  // namespace

void evaluate_small_constants(std::span<const NodePtr> outputs) {
  std::vector<NodePtr> constants;
  {
    const Capture capture(outputs);
    const std::vector<bool> found = find_small_constants(capture);
    for (std::size_t id = 0; id < found.size(); ++id) {
      const Capture::Entry& entry = capture.entries()[id];
      if (found[id] && class_of(entry.node->op) != ir::OpClass::View)
        constants.push_back(*entry.owner);
    }
  }
  evaluate(constants);
}

}  // namespace lazuli::frontend
