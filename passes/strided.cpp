#include "passes/strided.hpp"

#include <algorithm>

#include "ir/message.hpp"
#include "passes/domain.hpp"

namespace lazuli::passes {
namespace {

ir::AxisProblem axis_problem(const ir::Graph& graph, const ir::Node& node) {
  const auto axis = static_cast<std::size_t>(node.attributes.axis());
  const auto three_axes = [&](const Sizes& shape) {
    return Sizes{ir::element_count(ir::part(shape, 0, axis)), shape[axis],
                 ir::element_count(ir::part(shape, axis + 1, shape.size()))};
  };
  const ir::Node& values = graph[node.inputs.back()];
  const Sizes fibers = three_axes(values.shape);
  ir::AxisProblem problem{node.op, values.dtype, fibers[0], fibers[2], fibers[1], node.shape[axis]};
  for (const ir::ValueId input : strided_operands(node))
    problem.offsets.push_back(as_strided(graph, input).layout.offset);
  if (takes_indices(node.op))
    problem.index_strides = ir::broadcast_strides(three_axes(graph[node.inputs[1]].shape), fibers);
  return problem;
}

}  // namespace

Strided as_strided(const ir::Graph& graph, ir::ValueId id) {
  const Sizes& shape = graph[id].shape;
  Domain domain = Domain::fixed(shape);
  Affine index = domain.origin();
  while (class_of(graph[id].op) == ir::OpClass::View && graph[id].size() > 0) {
    const ir::ValueId operand = graph[id].inputs[0];
    std::optional<Affine> inner =
        domain.map(index, ir::view_layout(graph[id], graph[operand].shape));
    if (!inner) break;
    index = std::move(*inner);
    id = operand;
  }
  return {id, {index.offset, shape, index.coefficients}};
}

GatherLayouts gather_layouts(const ir::Graph& graph, const ir::Node& gather) {
  const ir::Layout source = as_strided(graph, gather.inputs[0]).layout;
  const Sizes picks = ir::row_major_strides(graph[gather.inputs[1]].shape);
  ir::Layout in_indices{0, gather.shape, {}};
  ir::Layout in_source{source.offset, gather.shape, {}};
  for (std::int64_t axis = 0; axis < std::ssize(source.shape); ++axis) {
    const bool picked = axis == gather.attributes.axis();
    const Sizes steps = gather.op == ir::Op::GatherAlong ? Sizes{picks[axis]}
                        : picked                         ? picks
                                                         : Sizes{0};
    for (const Size stride : steps) {
      in_indices.strides.push_back(stride);
      in_source.strides.push_back(picked ? Size(0) : source.strides[axis]);
    }
  }
  return {in_indices, in_source};
}

ir::Contraction contraction_of(const ir::Graph& graph, const ir::Node& node) {
  const Strided a = as_strided(graph, node.inputs[0]), b = as_strided(graph, node.inputs[1]);
  ir::Contraction problem{node.dtype, node.shape, a.layout, b.layout, node.post_ops, {}};
  problem.shares_buffer = a.base == b.base;
  for (std::size_t i = 2; i < node.inputs.size(); ++i) {
    problem.operands.push_back(as_strided(graph, node.inputs[i]).layout);
  }
  if (node.op != ir::Op::Matmul) problem.convolution = node.convolution();
  return problem;
}

ir::Work call_of(const ir::Graph& graph, const ir::Node& node) {
  switch (class_of(node.op)) {
    using enum ir::OpClass;
    case Contraction: return contraction_of(graph, node);
    case AlongAxis:
    case Scatter: return axis_problem(graph, node);
    case Library:
    case Factorization: {
      ir::LibraryCall call = ir::library_call(graph, node);
      for (std::size_t i = 0; i < node.inputs.size(); ++i)
        call.offsets[i] =
            as_strided(graph, node.inputs[i]).layout.offset * itemsize(graph[node.inputs[i]].dtype);
      return call;
    }
    case Collective:
      return ir::exchange_of(graph, node, as_strided(graph, node.inputs[0]).layout.offset);
    case Source:
    case Elementwise:
    case View:
    case Reduce:
    case Gather:
    case Assemble:
    case Segments:
    case Control:
    case Result: break;
  }
  internal_error(cat(info(node.op).name, " is computed by a loop"));
}

ir::Layout rows_apart(const ir::Node& terms) {
  const Size inner = ir::element_count(ir::part(terms.shape, 1, terms.shape.size()));
  return {0, {terms.shape[0], inner}, {2 * inner, 1}};
}

std::span<const ir::ValueId> strided_operands(const ir::Node& node) {
  const std::span<const ir::ValueId> inputs(node.inputs);
  switch (class_of(node.op)) {
    case ir::OpClass::Gather: return inputs.first(1);
    case ir::OpClass::Segments:
    case ir::OpClass::Scatter: return inputs.subspan(1);
    case ir::OpClass::Library:
    case ir::OpClass::Factorization:
    case ir::OpClass::AlongAxis:
    case ir::OpClass::Collective:
    case ir::OpClass::Contraction: return inputs;
    case ir::OpClass::Source:
    case ir::OpClass::Elementwise:
    case ir::OpClass::View:
    case ir::OpClass::Reduce:
    case ir::OpClass::Assemble:
    case ir::OpClass::Control:
    case ir::OpClass::Result: break;
  }
  return {};
}

bool is_quantized(const ir::Graph& graph, const ir::Node& product) {
  return is_contraction(product.op) &&
         graph[product.inputs[1]].boundary == ir::Boundary::InsideProduct;
}

std::vector<ir::ValueId> factor_sources(const ir::Graph& graph, const ir::Node& product) {
  const auto is_inside = [&](ir::ValueId id) {
    return graph[id].boundary == ir::Boundary::InsideProduct;
  };
  const ir::ValueId a = product.inputs[0];
  std::vector<ir::ValueId> sources,
      open{is_inside(a) ? a : as_strided(graph, a).base, product.inputs[1]};
  while (!open.empty()) {
    const ir::ValueId id = open.back();
    open.pop_back();
    if (is_inside(id)) {
      open.insert(open.end(), graph[id].inputs.begin(), graph[id].inputs.end());
    } else {
      sources.push_back(id);
    }
  }
  return sources;
}

ir::KernelValues kernel_values_and_bases(const ir::Graph& graph,
                                         const std::vector<ir::ValueId>& roots) {
  ir::KernelValues values = ir::kernel_values(graph, roots);
  for (const ir::ValueId id : values.computed) {
    for (const ir::ValueId operand : strided_operands(graph[id])) {
      const ir::ValueId base = as_strided(graph, operand).base;
      if (!std::ranges::binary_search(values.computed, base) &&
          !std::ranges::binary_search(values.read, base))
        values.read.insert(std::ranges::lower_bound(values.read, base), base);
    }
  }
  return values;
}

}  // namespace lazuli::passes
