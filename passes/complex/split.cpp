// Rewrites complex values as real ones, so that no later pass or backend meets a complex type.
//
//   %0 = input : complex64[8]        %0 = input : float32[8,2]
//   %1 = mul %0, %0            ->    x = %0[:, 0]; y = %0[:, 1]
//                                    %1 = concat x * x - y * y, x * y + y * x : float32[8,2]
//
// A value has two forms. Arithmetic works on its *parts*, which fuse like any others. In memory it
// is *pairs*: a real array with a last axis of 2, and the bytes of the complex one. One loop writes
// both parts of a pair, and one loop reads both.
#include "passes/complex/split.hpp"

#include <map>

#include "ir/control.hpp"
#include "ir/library.hpp"
#include "passes/builder.hpp"
#include "passes/complex/functions.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

using formula::Complex;
using formula::Real;
using ir::Graph;
using ir::kNoValue;
using ir::Node;
using ir::Op;
using ir::OpClass;
using ir::ValueId;

Sizes followed_by(Sizes shape, Size size) {
  shape.push_back(size);
  return shape;
}

// Index `position` of the axis, which it keeps.
ValueId slice(Builder& builder, ValueId value, std::size_t axis, Size position, Size count = 1) {
  Sizes shape = builder.shape(value);
  ir::Window window{Sizes(shape.size(), 0), ir::Dims(shape.size(), 1)};
  shape[axis] = count;
  if (ir::element_count(shape) > 0) window.start[axis] = position;
  return builder.add(Op::Slice, shape, {value}, ir::Attributes::of_window(window));
}

ValueId part_of(Builder& builder, ValueId pairs, int number) {
  Sizes shape = builder.shape(pairs);
  shape.pop_back();
  return builder.reshape(slice(builder, pairs, shape.size(), number), shape);
}

// Along a new axis.
ValueId stacked(Builder& builder, ValueId first, ValueId second, std::size_t axis) {
  Sizes one = builder.shape(first);
  one.insert(one.begin() + axis, 1);
  Sizes both = one;
  both[axis] = 2;
  return builder.add(Op::Concat, both, {builder.reshape(first, one), builder.reshape(second, one)},
                     ir::Attributes::of_axis(static_cast<std::int64_t>(axis)));
}

ValueId paired(Builder& builder, ValueId x, ValueId y) {
  return stacked(builder, x, y, builder.shape(x).size());
}

// Whether the op reads and writes its complex values in memory.
bool needs_pairs(Op op) {
  return op == Op::Copy || op == Op::Input ||
         (!is_fusible(op) && op != Op::Matmul && op != Op::SegmentSum);
}

bool has_complex(const Node& node) {
  return is_complex(node.dtype) || (is_control(node.op) && node.attributes.bodies()->has_complex);
}

Graph split(Graph graph);

class Splitter {
 public:
  explicit Splitter(const Graph& graph) : old_(graph), forms_(graph.nodes.size()) {
    for (const ValueId output : graph.outputs) forms_[output].is_stored = true;
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) forms_[input].is_stored |= needs_pairs(node.op);
    }
  }

  Graph run() && {
    for (ValueId id = 0; id < old_.size(); ++id) {
      where_ = old_[id].where;
      Forms& forms = forms_[id];
      add(old_[id], forms);
      // Its other uses then read what is stored, and do not compute it again.
      if (forms.is_stored && forms.whole == kNoValue) forms = {whole(id)};
    }
    for (const ValueId output : old_.outputs) new_.outputs.push_back(whole(output));
    for (const ValueId id : old_.wanted)
      new_.wanted.push_back(id == kNoValue ? id : forms_[id].whole);
    return std::move(new_);
  }

 private:
  struct Forms {
    ValueId whole = kNoValue;  // The pairs, or the value itself if it is real.
    std::array<ValueId, 2> parts{kNoValue, kNoValue};
    bool is_stored = false;
  };

  Builder builder() { return {new_, where_}; }

  ValueId whole(ValueId id) {
    Forms& forms = forms_[id];
    Builder nodes = builder();
    if (forms.whole == kNoValue) forms.whole = paired(nodes, forms.parts[0], forms.parts[1]);
    return forms.whole;
  }

  // A real value is both of its parts.
  ValueId part(ValueId id, int number) {
    Forms& forms = forms_[id];
    if (!is_complex(old_[id].dtype)) return forms.whole;
    Builder nodes = builder();
    if (forms.parts[number] == kNoValue) forms.parts[number] = part_of(nodes, forms.whole, number);
    return forms.parts[number];
  }

  Complex parts(ValueId id) { return {{&new_, part(id, 0), where_}, {&new_, part(id, 1), where_}}; }

  void set_parts(const Node& node, const Complex& z, Forms& forms) {
    forms.parts = {builder().broadcast(z.x.id, node.shape),
                   builder().broadcast(z.y.id, node.shape)};
  }

  void add(const Node& node, Forms& forms) {
    const OpClass kind = class_of(node.op);
    const ValueId first = node.inputs.empty() ? kNoValue : node.inputs[0];
    if (node.op == Op::Real || node.op == Op::Imag) {
      forms.whole = part(first, node.op == Op::Real ? 0 : 1);
    } else if (!is_complex(node.dtype) || needs_pairs(node.op) ||
               (kind == OpClass::View && node.op != Op::Unfold &&
                forms_[first].whole != kNoValue)) {
      forms.whole = add_on_pairs(node);
    } else if (node.op == Op::Complex) {
      set_parts(node, {parts(first).x, parts(node.inputs[1]).x}, forms);
    } else if (node.op == Op::Matmul) {
      add_product(node, forms);
    } else if (kind != OpClass::Elementwise || node.op == Op::Where ||
               node.op == Op::StopGradient) {
      for (const int number : {0, 1}) {
        Node linear = node;
        linear.dtype = ir::part_type(node.dtype);
        for (ValueId& input : linear.inputs) input = part(input, number);
        forms.parts[number] = new_.add(std::move(linear));
      }
    } else if (node.inputs.size() == 1) {
      set_parts(node, formula::unary(node.op, parts(first)), forms);
    } else {
      set_parts(node, formula::binary(node.op, parts(first), parts(node.inputs[1])), forms);
    }
  }

  ValueId add_on_pairs(Node node) {
    const bool has_complex_operand = !node.inputs.empty() && is_complex(old_[node.inputs[0]].dtype);
    for (ValueId& input : node.inputs) input = whole(input);
    if (is_control(node.op) && has_complex(node)) ir::change_bodies(node, split);
    if (is_library(node.op)) {
      if (!has_complex_operand && node.op != Op::Rfft && node.op != Op::Eig)
        return new_.add(std::move(node));
      const ir::Pairs pairs = std::max(node.attributes.pairs(),
                                       has_complex_operand ? ir::Pairs::All : ir::Pairs::Results);
      Node call = ir::library_node(node.op, node.attributes.with_pairs(pairs), new_[node.inputs[0]],
                                   new_[node.inputs.back()]);
      call.inputs = node.inputs;
      call.where = where_;
      return new_.add(std::move(call));
    }
    if (!is_complex(node.dtype)) return new_.add(std::move(node));
    if (info(node.op).attributes == ir::AttributeKind::Window) {
      const auto [start, step] = node.attributes.window();
      node.attributes = ir::Attributes::of_window({followed_by(start, 0), ir::joined({step, {1}})});
    } else if (node.op == Op::Transpose) {
      node.attributes =
          ir::Attributes::of_axes(ir::joined({node.attributes.axes(), {std::ssize(node.shape)}}));
    } else if (class_of(node.op) == OpClass::Scatter) {
      node.inputs[1] =
          builder().reshape(node.inputs[1], followed_by(new_[node.inputs[1]].shape, 1));
    }
    return new_.add(ir::as_pairs(std::move(node)));
  }

  // One real product. It reads the pairs of the larger operand as rows of twice the length.
  void add_product(const Node& node, Forms& forms) {
    Builder nodes = builder();
    const std::size_t rows = node.shape.size() - 2, columns = rows + 1;
    const auto doubled = [](Sizes shape, std::initializer_list<std::size_t> axes) {
      for (const std::size_t axis : axes) shape[axis] *= 2;
      return shape;
    };
    const ValueId a = node.inputs[0], b = node.inputs[1];
    const auto as_rows = [&](ValueId id, ValueId pairs) {
      return nodes.reshape(pairs, doubled(old_[id].shape, {columns}));
    };
    if (old_[b].size() <= old_[a].size()) {
      const Complex z = parts(b);
      const ValueId turned = as_rows(b, paired(nodes, (-z.y).id, z.x.id));
      const ValueId right = nodes.reshape(stacked(nodes, as_rows(b, whole(b)), turned, columns),
                                          doubled(old_[b].shape, {rows, columns}));
      forms.whole = nodes.reshape(
          nodes.add(Op::Matmul, doubled(node.shape, {columns}), {as_rows(a, whole(a)), right}),
          followed_by(node.shape, 2));
      return;
    }
    const ValueId left =
        nodes.add(Op::Concat, doubled(old_[a].shape, {rows}), {part(a, 0), part(a, 1)},
                  ir::Attributes::of_axis(static_cast<std::int64_t>(rows)));
    const ValueId four = nodes.reshape(
        nodes.add(Op::Matmul, doubled(node.shape, {rows, columns}), {left, as_rows(b, whole(b))}),
        followed_by(doubled(node.shape, {rows}), 2));
    const auto of = [&](int in_a, int in_b) {
      const Size count = node.shape[rows];
      return Real{&new_, part_of(nodes, slice(nodes, four, rows, in_a * count, count), in_b),
                  where_};
    };
    set_parts(node, {of(0, 0) - of(1, 1), of(0, 1) + of(1, 0)}, forms);
  }

  const Graph& old_;
  Graph new_;
  std::vector<Forms> forms_;
  SourceLocation where_ = SourceLocation::unknown();
};

Graph split(Graph graph) {
  if (std::ranges::none_of(graph.nodes, has_complex)) return graph;
  return Splitter(graph).run();
}

}  // namespace

Graph split_complex(Graph graph, const Context& /*context*/) { return split(std::move(graph)); }

Graph with_complex_ends(Graph split, const Graph& original) {
  std::map<std::int64_t, DType> types;
  for (const Node& node : original.nodes) {
    if (node.op == Op::Input) types[node.attributes.parameter()] = node.dtype;
  }
  Graph graph = rewrite(std::move(split), [&](Graph& result, Node node, ValueId /*id*/) {
    if (node.op != Op::Input || types[node.attributes.parameter()] == node.dtype)
      return result.add(std::move(node));
    const ValueId z = result.add(ir::as_complex(node));
    const auto part = [&](Op op) { return result.add({op, node.dtype, result[z].shape, {z}}); };
    const ValueId x = part(Op::Real), y = part(Op::Imag);
    Builder builder(result, node.where);
    return paired(builder, x, y);
  });
  for (const std::int64_t i : ir::complex_outputs(original)) {
    ValueId& output = graph.outputs[i];
    if (is_complex(graph[output].dtype)) continue;
    const Node& like = original[original.outputs[i]];
    Builder builder(graph, like.where);
    const ir::Operands parts{part_of(builder, output, 0), part_of(builder, output, 1)};
    output = graph.add({Op::Complex, like.dtype, like.shape, parts, {}, like.where});
  }
  return graph;
}

}  // namespace lazuli::passes
