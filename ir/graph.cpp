#include "ir/graph.hpp"

#include <algorithm>
#include <set>

namespace lazuli::ir {
namespace {

Layout window_layout(const Shape& whole, const Shape& part, const Window& window) {
  Layout layout{0, part, row_major_strides(whole)};
  for (std::size_t i = 0; i < part.size(); ++i) {
    layout.offset += window.start[i] * layout.strides[i];
    layout.strides[i] *= window.step[i];
  }
  return layout;
}

}  // namespace

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const ValueId output : graph.outputs) ++uses[output];
  return uses;
}

std::vector<std::vector<ValueId>> kernel_roots(const Graph& graph) {
  std::vector<std::vector<ValueId>> roots;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const int kernel = graph[id].kernel;
    if (kernel == kNotStored) continue;
    if (kernel >= std::ssize(roots)) roots.resize(kernel + 1);
    roots[kernel].push_back(id);
  }
  return roots;
}

KernelValues kernel_values(const Graph& graph, const std::vector<ValueId>& roots) {
  KernelValues values;
  for (std::set<ValueId> open(roots.begin(), roots.end()); !open.empty();) {
    const ValueId id = open.extract(std::prev(open.end())).value();
    const Node& node = graph[id];
    if (is_leaf(node.op) || (node.is_stored() && !std::ranges::binary_search(roots, id))) {
      values.read.push_back(id);
    } else {
      values.computed.push_back(id);
      open.insert(node.inputs.begin(), node.inputs.end());
    }
  }
  std::ranges::reverse(values.computed);
  std::ranges::reverse(values.read);
  return values;
}

ValueId strip_reshapes(const Graph& graph, ValueId id) {
  while (graph[id].op == Op::Reshape && !graph[id].is_stored()) id = graph[id].inputs[0];
  return id;
}

Layout view_layout(const Node& view, const Shape& operand) {
  switch (view.op) {
    case Op::Reshape: return Layout::row_major(view.shape);
    case Op::Broadcast: return {0, view.shape, broadcast_strides(operand, view.shape)};
    case Op::Slice: return window_layout(operand, view.shape, view.attributes.window());
    case Op::Transpose:
      return {0, view.shape, permuted(row_major_strides(operand), view.attributes.axes())};
    case Op::Unfold: {
      Layout layout{0, view.shape, row_major_strides(operand)};
      const auto [axes, steps, dilations] = view.attributes.sliding();
      for (std::size_t i = 0; i < axes.size(); ++i) {
        layout.strides.push_back(layout.strides[axes[i]] * dilations[i]);
        layout.strides[axes[i]] *= steps[i];
      }
      return layout;
    }
    default: internal_error(cat(info(view.op).name, " is not a view"));
  }
}

std::vector<Layout> piece_layouts(const Graph& graph, const Node& node) {
  if (class_of(node.op) == OpClass::Scatter) return {Layout::row_major(node.shape)};
  if (class_of(node.op) != OpClass::Assemble) return {};
  if (node.op == Op::Update) {
    return {Layout::row_major(node.shape),
            window_layout(node.shape, graph[node.inputs[1]].shape, node.attributes.window())};
  }
  const std::int64_t axis = node.attributes.axis();
  const Dims strides = row_major_strides(node.shape);
  std::vector<Layout> layouts;
  std::int64_t start = 0;
  for (const ValueId input : node.inputs) {
    layouts.push_back({start * strides[axis], graph[input].shape, strides});
    start += graph[input].shape[axis];
  }
  return layouts;
}

std::int64_t reduced_count(const Graph& graph, const Node& reduction) {
  std::int64_t count = 1;
  for (const std::int64_t axis : reduction.attributes.axes()) {
    count *= graph[reduction.inputs[0]].shape[axis];
  }
  return count;
}

}  // namespace lazuli::ir
