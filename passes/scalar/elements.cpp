#include "passes/scalar/elements.hpp"

#include "ir/control.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::kNoInstr;
using ir::Node;
using ir::Op;
using ir::OpClass;
using ir::ValueId;
using Kind = ScalarBuilder::Kind;

// So that a long chain of ops needs little stack.
constexpr int kMaxDepth = 400;
// No more elements than this are combined into one, or chosen among.
constexpr std::int64_t kMostTerms = 256;

std::int64_t few(Size count) {
  if (count > kMostTerms) throw Unfit();
  return count;
}

std::int64_t fixed(const Affine& coordinate) {
  if (!is_uniform(coordinate)) throw Unfit();
  return coordinate.offset;
}

Affine moved(Affine index, Size distance) {
  index.offset += distance;
  return index;
}

}  // namespace

Elements::Elements(ScalarContext& context, const ir::Graph& graph, int loop, InstrId guard)
    : context_(context),
      builder_(context.builder),
      graph_(graph),
      loop_(loop),
      guard_(guard),
      known_(graph.nodes.size()) {}

InstrId Elements::element(ValueId id, const Affine& index) {
  std::vector<std::int64_t> key(index.coefficients.begin(), index.coefficients.end());
  key.push_back(index.offset);
  if (const auto found = known_[id].find(key); found != known_[id].end()) return found->second;
  if (++context_.depth > kMaxDepth) throw Unfit();
  const InstrId value = compute(graph_[id], index);
  --context_.depth;
  return known_[id][std::move(key)] = value;
}

InstrId Elements::element(ValueId id, const Coordinates& place) {
  const Sizes& shape = graph_[id].shape;
  const Sizes strides = ir::broadcast_strides(shape, shape);
  Affine index = builder_.at(0);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    index = add_scaled(std::move(index), place[axis], strides[axis]);
  return element(id, index);
}

Affine Elements::mapped(const Affine& index, const ir::Layout& layout) {
  std::optional<Affine> inner = context_.domain.map(index, layout);
  if (!inner) throw Unfit();
  return std::move(*inner);
}

Elements::Coordinates Elements::coordinates(const Affine& index, const Sizes& shape) {
  Coordinates place;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    ir::Layout along{0, shape, Sizes(shape.size(), 0)};
    along.strides[axis] = 1;
    place.push_back(mapped(index, along));
  }
  return place;
}

InstrId Elements::compute(const Node& node, const Affine& index) {
  switch (class_of(node.op)) {
    case OpClass::Source:
      if (node.op == Op::Constant) return builder_.constant(node.attributes.bits(), node.dtype);
      if (node.op == Op::Iota) return builder_.cast(builder_.position(index), node.dtype);
      return parameter(node, index, kNoInstr).value();
    case OpClass::Elementwise: return elementwise(node, index);
    case OpClass::View:
      return element(node.inputs[0],
                     mapped(index, ir::view_layout(node, graph_[node.inputs[0]].shape)));
    case OpClass::Reduce: return reduction(node, index);
    case OpClass::Gather: return gather(node, index);
    case OpClass::Assemble: return assembled(node, index);
    case OpClass::AlongAxis: return running_total(node, index);
    case OpClass::Scatter: return scattered(node, index);
    case OpClass::Contraction: return product(node, index);
    case OpClass::Library: return of_matrix(node, node, index);
    case OpClass::Result: {
      const Node& call = graph_[node.inputs[0]];
      return is_control(call.op) ? result(node, index) : of_matrix(call, node, index);
    }
    case OpClass::Segments:
    case OpClass::Factorization:
    case OpClass::Collective:
    case OpClass::Control: break;
  }
  throw Unfit();
}

InstrId Elements::elementwise(const Node& node, const Affine& index) {
  ScalarBuilder::Args args;
  for (const ValueId input : node.inputs) {
    const Sizes& shape = graph_[input].shape;
    args.push_back(element(
        input, shape == node.shape
                   ? index
                   : mapped(index, {0, node.shape, ir::broadcast_strides(shape, node.shape)})));
  }
  return builder_.apply(node.op, node.dtype, args);
}

InstrId Elements::reduction(const Node& node, const Affine& index) {
  const Sizes& shape = graph_[node.inputs[0]].shape;
  const Sizes strides = ir::row_major_strides(shape);
  ir::Layout kept, reduced;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    ir::Layout& side = ir::contains(node.attributes.axes(), axis) ? reduced : kept;
    side.shape.push_back(shape[axis]);
    side.strides.push_back(strides[axis]);
  }
  const Affine first = mapped(index, kept);
  std::vector<InstrId> terms(few(ir::element_count(reduced.shape)));
  for (std::size_t i = 0; i < terms.size(); ++i)
    terms[i] = element(node.inputs[0], moved(first, reduced.position(i)));
  return builder_.reduce(node.op, node.dtype, terms);
}

InstrId Elements::running_total(const Node& node, const Affine& index) {
  if (node.op != Op::Cumsum && node.op != Op::Cumprod) throw Unfit();
  const DType wide = is_floating(node.dtype) ? DType::Float64 : node.dtype;
  Coordinates place = coordinates(index, node.shape);
  Affine& along = place[node.attributes.axis()];
  const std::int64_t last = few(fixed(along));
  InstrId total = builder_.constant(ir::identity(node.op, wide), wide);
  for (along.offset = 0; along.offset <= last; along.offset += 1) {
    const InstrId term = builder_.cast(element(node.inputs[0], place), wide);
    total = builder_.apply(ir::combiner(node.op), wide, {total, term});
  }
  return builder_.cast(total, node.dtype);
}

InstrId Elements::product(const Node& node, const Affine& index) {
  if (node.op != Op::Matmul) throw Unfit();
  const DType wide = ir::widen_half(node.dtype);
  const std::size_t rank = node.shape.size();
  const std::int64_t depth = few(graph_[node.inputs[0]].shape.back());
  Coordinates left = coordinates(index, node.shape), right = left;
  InstrId sum = builder_.constant(0, wide);
  for (std::int64_t k = 0; k < depth; ++k) {
    left[rank - 1] = right[rank - 2] = builder_.at(k);
    const InstrId a = builder_.cast(element(node.inputs[0], left), wide);
    const InstrId b = builder_.cast(element(node.inputs[1], right), wide);
    sum = builder_.add({Kind::MultiplyAdd, wide, Op::Matmul, {a, b, sum}});
  }
  return builder_.cast(sum, node.dtype);
}

InstrId Elements::of_matrix(const Node& call, const Node& node, const Affine& index) {
  if (!is_tiny(graph_, call)) throw Unfit();
  const std::size_t batch = graph_[call.inputs[0]].shape.size() - 2;
  Coordinates place = coordinates(index, node.shape);
  const std::int64_t column = place.size() > batch ? fixed(place.back()) : 0;
  const std::int64_t row = place.size() > batch + 1 ? fixed(place[batch]) : 0;
  while (place.size() > batch) place.pop_back();
  std::vector<std::int64_t> key;
  for (const Affine& coordinate : place) {
    key.insert(key.end(), coordinate.coefficients.begin(), coordinate.coefficients.end());
    key.push_back(coordinate.offset);
  }
  if (!calls_.contains({&call, key})) {
    std::array<TinyMatrix, 2> operands;
    place.push_back({});
    place.push_back({});
    for (std::size_t k = 0; k < call.inputs.size(); ++k) {
      const Sizes& shape = graph_[call.inputs[k]].shape;
      operands[k].resize(shape[batch]);
      for (std::int64_t i = 0; i < shape[batch] * shape.back(); ++i) {
        place[batch] = builder_.at(i / shape.back());
        place.back() = builder_.at(i % shape.back());
        operands[k][i / shape.back()].push_back(element(call.inputs[k], place));
      }
    }
    const Unrolled& unrolled = calls_[{&call, key}] =
        unroll(builder_, call, operands[0], operands[1]);
    if (unrolled.fails != kNoInstr) checked(builder_.cast(unrolled.fails, DType::Int64), 1, call);
  }
  return calls_.at({&call, key}).results[&call == &node ? 0 : node.attributes.index()][row][column];
}

InstrId Elements::checked(InstrId index, const Node& op) {
  return checked(index, graph_[op.inputs[0]].shape[op.attributes.axis()], op);
}

InstrId Elements::checked(InstrId index, std::int64_t extent, const Node& op) {
  if (builder_[index].kind == Kind::Constant && std::cmp_less(builder_[index].bits, extent))
    return index;
  if (guard_ != kNoInstr) index = builder_.select(guard_, index, builder_.integer(0));
  const InstrId size = builder_.size(extent);
  // Of two checks of one index against one size, only the first can fail.
  const auto blame = static_cast<int>(builder_.program.accesses.size());
  const InstrId check = builder_.add({Kind::Check, DType::Int64, {}, {index, size}, -1, 0, loop_});
  if (int& access = builder_.program.instrs[check].access; access < 0) {
    access = blame;
    builder_.program.accesses.push_back({.strides = builder_.at(0).coefficients,
                                         .lookup_extent = extent,
                                         .lookup = op.op,
                                         .where = op.where});
  }
  return check;
}

InstrId Elements::gather(const Node& node, const Affine& index) {
  const auto [base, layout] = as_strided(graph_, node.inputs[0]);
  const auto [in_indices, in_source] = gather_layouts(graph_, node);
  const InstrId pick = checked(element(node.inputs[1], mapped(index, in_indices)), node);
  const Affine first = mapped(index, in_source);
  const std::int64_t axis = node.attributes.axis(), stride = layout.strides[axis];
  if (stride == 0) return element(base, first);
  if (builder_[pick].kind == Kind::Constant)
    return element(base, moved(first, stride * ir::from_bits<std::int64_t>(builder_[pick].bits)));
  if (const auto loaded = element_at(base, first, builder_.times(pick, stride))) return *loaded;
  InstrId chosen = element(base, first);
  for (std::int64_t i = 1; i < few(layout.shape[axis]); ++i) {
    const InstrId other = element(base, moved(first, i * stride));
    chosen = builder_.select(builder_.equal(pick, builder_.integer(i)), other, chosen);
  }
  return chosen;
}

// A read of an array that the step has changed gets the written value if the positions are equal.
std::optional<InstrId> Elements::element_at(ValueId id, const Affine& index, InstrId offset) {
  const Node& node = graph_[ir::strip_reshapes(graph_, id)];
  if (ir::is_parameter(node.op)) return parameter(node, index, offset);
  if (node.op == Op::Iota)
    return builder_.cast(builder_.plus(builder_.position(index), offset), node.dtype);
  const bool is_link = node.op == Op::Update || class_of(node.op) == OpClass::Scatter;
  if (!is_link || !builder_.program.points.empty()) return std::nullopt;
  if (++context_.depth > kMaxDepth) throw Unfit();
  std::optional<InstrId> value = element_at(node.inputs[0], index, offset);
  --context_.depth;
  if (!value) return value;
  const InstrId position = builder_.plus(builder_.position(index), offset);
  for (const Write& write : writes_of(node))
    value = builder_.select(builder_.equal(position, write.position),
                            written(node, *value, write.value), *value);
  return value;
}

// The coordinate within the window. Nothing if it lies outside.
std::optional<Affine> Elements::in_window(const Affine& coordinate, Size start, std::int64_t step,
                                          Size count) const {
  Affine inner = moved(coordinate, -start);
  if (is_uniform(inner)) {
    if (inner.offset % step != 0) return std::nullopt;
    inner.offset /= step;
  } else if (step != 1) {
    throw Unfit();
  }
  Size low = inner.offset, high = low;
  for (std::size_t axis = 0; axis < inner.coefficients.size(); ++axis) {
    const Size reach = inner.coefficients[axis] * (builder_.program.points[axis] - 1);
    (reach < 0 ? low : high) += reach;
  }
  if (count == 0 || high < 0 || low >= count) return std::nullopt;
  if (low < 0 || high >= count) throw Unfit();
  return inner;
}

InstrId Elements::assembled(const Node& node, const Affine& index) {
  Coordinates place = coordinates(index, node.shape);
  if (node.op == Op::Update) {
    const ir::Window window = node.attributes.window();
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const std::optional<Affine> inner = in_window(
          place[axis], window.start[axis], window.step[axis], graph_[node.inputs[1]].shape[axis]);
      if (!inner) return element(node.inputs[0], index);
      place[axis] = *inner;
    }
    return element(node.inputs[1], place);
  }
  const std::int64_t axis = node.attributes.axis();
  Size start = 0;
  for (const ValueId piece : node.inputs) {
    const Size count = graph_[piece].shape[axis];
    if (const std::optional<Affine> inner = in_window(place[axis], start, 1, count)) {
      place[axis] = *inner;
      return element(piece, place);
    }
    start += count;
  }
  throw Unfit();
}

InstrId Elements::written(const Node& link, InstrId old, InstrId value) {
  if (link.op == Op::Update || link.op == Op::Scatter) return value;
  return builder_.apply(ir::combiner(link.op), link.dtype, {old, value});
}

InstrId Elements::scattered(const Node& node, const Affine& index) {
  const std::int64_t axis = node.attributes.axis();
  Coordinates place = coordinates(index, node.shape);
  const InstrId own = builder_.integer(fixed(place[axis]));
  InstrId value = element(node.inputs[0], index);
  for (std::int64_t i = 0; i < few(graph_[node.inputs[2]].shape[axis]); ++i) {
    place[axis] = builder_.at(i);
    const InstrId target = checked(element(node.inputs[1], place), node);
    const InstrId changed = written(node, value, element(node.inputs[2], place));
    value = builder_.select(builder_.equal(target, own), changed, value);
  }
  return value;
}

std::vector<Elements::Write> Elements::writes_of(const Node& link) {
  const ValueId updates = link.inputs.back();
  const Sizes strides = ir::row_major_strides(link.shape);
  std::vector<Write> writes;
  for (std::int64_t i = 0; i < few(graph_[updates].size()); ++i) {
    InstrId position = kNoInstr;
    if (link.op == Op::Update) {
      position = builder_.integer(ir::pieces_of(graph_, link, {})[1].window.position(i));
    } else {
      const Coordinates place = coordinates(builder_.at(i), graph_[updates].shape);
      const auto axis = static_cast<std::size_t>(link.attributes.axis());
      Size rest = 0;
      for (std::size_t k = 0; k < place.size(); ++k)
        rest += k == axis ? Size(0) : place[k].offset * strides[k];
      position = builder_.times(checked(element(link.inputs[1], place), link), strides[axis]);
      if (rest != 0) position = builder_.plus(position, builder_.integer(rest));
    }
    writes.push_back({position, element(updates, builder_.at(i))});
  }
  return writes;
}

}  // namespace lazuli::passes
