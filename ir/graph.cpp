#include "ir/graph.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace lazuli::ir {
namespace {

Layout window_layout(const Sizes& whole, const Sizes& part, const Window& window) {
  Layout layout{0, part, row_major_strides(whole)};
  for (std::size_t i = 0; i < part.size(); ++i) {
    layout.offset += window.start[i] * layout.strides[i];
    layout.strides[i] *= window.step[i];
  }
  return layout;
}

}  // namespace

void set_count(Node& node, Size count) {
  node.op = count.varies() ? Op::Scalar : Op::Constant;
  node.attributes = count.varies() ? Attributes::of_count(count)
                                   : Attributes::of_bits(encode(count.word(), node.dtype));
}

Dims complex_outputs(const Graph& graph) {
  Dims positions;
  for (std::int64_t i = 0; i < std::ssize(graph.outputs); ++i) {
    if (is_complex(graph[graph.outputs[i]].dtype)) positions.push_back(i);
  }
  return positions;
}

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

ValueId stored_form(const Graph& graph, ValueId id) {
  const Node& node = graph[id];
  const bool turns_back = node.op == Op::Transpose && !node.is_stored() &&
                          graph[node.inputs[0]].boundary == Boundary::Cache;
  return turns_back ? node.inputs[0] : strip_reshapes(graph, id);
}

Layout view_layout(const Node& view, const Sizes& operand) {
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

std::vector<Piece> pieces_of(const Graph& graph, const Node& node,
                             const std::function<bool(ValueId)>& is_opened) {
  const Layout whole = Layout::row_major(node.shape);
  if (class_of(node.op) == OpClass::Scatter) return {{node.inputs[0], whole}};
  if (class_of(node.op) != OpClass::Assemble) return {};
  if (node.op == Op::Update) {
    const ValueId patch = node.inputs[1];
    return {{node.inputs[0], whole},
            {patch, window_layout(node.shape, graph[patch].shape, node.attributes.window())}};
  }
  std::vector<Piece> pieces, open;
  const auto add_inputs = [&](const Node& concat, Size offset) {
    const std::int64_t axis = concat.attributes.axis();
    Size start = concat.shape[axis];
    for (const ValueId input : concat.inputs | std::views::reverse) {
      start -= graph[input].shape[axis];
      open.push_back(
          {input, {offset + start * whole.strides[axis], graph[input].shape, whole.strides}});
    }
  };
  for (add_inputs(node, 0); !open.empty();) {
    Piece piece = std::move(open.back());
    open.pop_back();
    if (graph[piece.value].op == Op::Concat && is_opened(piece.value)) {
      add_inputs(graph[piece.value], piece.window.offset);
    } else {
      pieces.push_back(std::move(piece));
    }
  }
  return pieces;
}

Size reduced_count(const Graph& graph, const Node& reduction) {
  Size count = 1;
  for (const std::int64_t axis : reduction.attributes.axes()) {
    count *= graph[reduction.inputs[0]].shape[axis];
  }
  return count;
}

}  // namespace lazuli::ir
