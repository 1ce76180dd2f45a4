#include "frontend/lazy/origins.hpp"

#include <algorithm>
#include <numeric>

namespace lazuli::frontend {
namespace {

ir::Dims lowest_corner(const Node& slice) {
  const ir::Window window = slice.attributes.window();
  ir::Dims corner = window.start;
  for (std::size_t i = 0; i < corner.size(); ++i)
    corner[i] += std::min<std::int64_t>(window.step[i] * (slice.shape[i] - 1), 0);
  return corner;
}

}  // namespace

std::size_t bytes_before(const ir::Dims& origin, const Node& buffer) {
  const ir::Dims strides = ir::row_major_strides(buffer.shape);
  return itemsize(buffer.dtype) *
         std::inner_product(strides.begin(), strides.end(), origin.begin(), std::int64_t{0});
}

std::map<ir::ValueId, ir::Dims> find_origins(const Capture& capture, Device device) {
  const auto& entries = capture.entries();
  std::map<ir::ValueId, ir::Dims> origins;
  const auto slices_buffer = [&](const Capture::Entry& entry) {
    return !entry.is_buffer && entry.node->op == ir::Op::Slice &&
           entries[capture.inputs_of(entry)[0]].is_buffer;
  };
  if (device == Device::reference() || std::ranges::none_of(entries, slices_buffer)) return origins;

  // Whether it is bytes, or what dequantising makes of them.
  std::vector<bool> is_quantized(entries.size());
  for (std::size_t id = 0; id < entries.size(); ++id) {
    const Node& node = *entries[id].node;
    const bool keeps_form = class_of(node.op) == ir::OpClass::View || node.op == ir::Op::Cast ||
                            node.op == ir::Op::Sub || node.op == ir::Op::Mul;
    is_quantized[id] =
        ir::is_byte(node.dtype) ||
        (keeps_form && std::ranges::any_of(capture.inputs_of(entries[id]),
                                           [&](ir::ValueId input) { return is_quantized[input]; }));
  }

  // The packed copy of a weight belongs to its place in the whole buffer.
  std::vector<bool> is_weight(entries.size()), stays(entries.size());
  for (const ir::ValueId output : capture.outputs) stays[output] = true;
  for (std::size_t id = entries.size(); id-- > 0;) {
    const Capture::Entry& entry = entries[id];
    if (entry.edge_count == 0) continue;
    const Node& node = *entry.node;
    const std::span<const ir::ValueId> inputs = capture.inputs_of(entry);
    if (is_contraction(node.op)) is_weight[inputs[1]] = true;
    if (is_weight[id] && (class_of(node.op) == ir::OpClass::View || node.op == ir::Op::Cast ||
                          (is_quantized[id] && class_of(node.op) == ir::OpClass::Elementwise))) {
      for (const ir::ValueId input : inputs) is_weight[input] = true;
    }
    if (!slices_buffer(entry) || is_weight[id] || node.bytes() == 0) {
      for (const ir::ValueId input : inputs) stays[input] = true;
      continue;
    }
    const ir::Dims corner = lowest_corner(node);
    ir::Dims& origin = origins.try_emplace(inputs[0], corner).first->second;
    for (std::size_t i = 0; i < corner.size(); ++i) origin[i] = std::min(origin[i], corner[i]);
  }
  std::erase_if(origins, [&](const auto& buffer) {
    const std::size_t bytes = bytes_before(buffer.second, *entries[buffer.first].node);
    // The kernels of other devices load whole vectors, which must be aligned.
    return stays[buffer.first] || bytes == 0 ||
           (device != Device::cpu() && bytes % ir::kCacheLineBytes != 0);
  });
  return origins;
}

}  // namespace lazuli::frontend
