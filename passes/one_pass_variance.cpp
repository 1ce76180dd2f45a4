// A variance reads its input twice. Where the cache cannot hold that, this expands the square about
// the first element c of each row:
//
//   sum((x - m)^2)  ->  sum(d^2) + e (n e - 2 sum(d)),  with d = x - c and e = m - c, in float64
//
// Since c is one of the elements, the terms are at most about n times the result. So for float32
// the cancellation costs less than the rounding of x - m did.
//
// float64 has no wider type. There each block of a few elements gets its own mean as c, which
// leaves nothing to cancel, and is read again while it is in the cache.
#include <map>

#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "passes/strided.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// On a longer row, the cancellation could cost more than float32 has to spare.
constexpr std::int64_t kLongestRow = std::int64_t{1} << 26;

constexpr std::int64_t kBlock = 32, kSideBySide = 8;

// The sum of x, if the value is that times or over something.
std::optional<ValueId> sum_under(const Graph& graph, ValueId mean, ValueId x) {
  const Node& scaled = graph[ir::strip_reshapes(graph, mean)];
  if (scaled.op != Op::Div && scaled.op != Op::Mul) return std::nullopt;
  const ValueId sum = ir::strip_reshapes(graph, scaled.inputs[0]);
  return graph[sum].op == Op::Sum && graph[sum].inputs[0] == x ? std::optional(sum) : std::nullopt;
}

// The subtraction, if this is such a sum.
std::optional<Node> deviation_in(const Graph& graph, const Node& sum, const ir::Thresholds& sizes) {
  if (sum.op != Op::Sum || !is_floating(sum.dtype)) return std::nullopt;
  const Node& square = graph[sum.inputs[0]];
  if (square.op != Op::Mul || square.inputs[0] != square.inputs[1] ||
      square.bytes() < sizes.variance_bytes)
    return std::nullopt;
  const Node& deviation = graph[square.inputs[0]];
  if (deviation.op != Op::Sub || !sum_under(graph, deviation.inputs[1], deviation.inputs[0]))
    return std::nullopt;

  const Sizes& shape = graph[deviation.inputs[0]].shape;
  const Size count = ir::reduced_count(graph, sum);
  const Op source = graph[as_strided(graph, deviation.inputs[0]).base].op;
  const bool fits = shape == square.shape && (source == Op::Input || !is_fusible(source)) &&
                    ir::with_rank(graph[deviation.inputs[1]].shape, shape.size()) ==
                        ir::reduced_shape(shape, sum.attributes.axes(), KeepDims::Yes);
  if (!fits || count <= 1 || count > kLongestRow) return std::nullopt;
  const Size side_by_side =
      ir::element_count(ir::part(shape, sum.attributes.axes().back() + 1, shape.size()));
  return count * ir::least(side_by_side, 128) > sizes.variance_reuse_distance
             ? std::optional(deviation)
             : std::nullopt;
}

ValueId add_expanded(Graph& graph, const Node& sum, const Node& deviation) {
  Builder builder(graph, sum.where);
  const ValueId x = deviation.inputs[0];
  const Sizes all = deviation.shape,
              rows = ir::reduced_shape(all, sum.attributes.axes(), KeepDims::Yes);
  const auto wide = [&](ValueId id) { return builder.cast(id, DType::Float64); };
  const auto per_row = [&](Op op, ValueId a, ValueId b) { return builder.add(op, rows, {a, b}); };

  const ValueId c = wide(
      builder.add(Op::Slice, rows, {x},
                  ir::Attributes::of_window({ir::Dims(all.size(), 0), ir::Dims(all.size(), 1)})));
  const ValueId d = builder.add(Op::Sub, all, {wide(x), c});
  const ValueId total = builder.add(Op::Sum, rows, {d}, sum.attributes);
  const ValueId squares =
      builder.add(Op::Sum, rows, {builder.add(Op::Mul, all, {d, d})}, sum.attributes);
  const ValueId e = per_row(Op::Sub, wide(deviation.inputs[1]), c);
  const ValueId scaled =
      per_row(Op::Mul, e, builder.count(ir::reduced_count(graph, sum), DType::Float64));
  const ValueId slope = per_row(Op::Sub, scaled, per_row(Op::Add, total, total));
  const ValueId result = per_row(Op::Add, squares, per_row(Op::Mul, e, slope));
  return builder.reshape(builder.cast(result, DType::Float32), sum.shape);
}

// An array, cut along one axis into whole blocks and the rest.
class Blocks {
 public:
  Blocks(Graph& graph, const Node& sum)
      : builder_(graph, sum.where),
        axis_(sum.attributes.axis()),
        whole_(graph[sum.inputs[0]].shape) {
    const Size count = whole_[axis_] / kBlock;
    Sizes shape = with_length(count);
    shape.insert(shape.begin() + axis_ + 1, kBlock);
    blocks_ = builder_.reshape(part(sum.inputs[0], 0, count * kBlock), shape);
    rest_ = part(sum.inputs[0], count * kBlock, whole_[axis_] % kBlock);
    sums_ = sum_along(blocks_, axis_ + 1);
    const ValueId centres = apply(Op::Mul, sums_, number(1.0 / kBlock));
    const ValueId d = apply(Op::Sub, blocks_, centres);
    residues_ = sum_along(d, axis_ + 1);
    squares_ = sum_along(apply(Op::Mul, d, d), axis_ + 1);
  }

  ValueId total() { return joined(sums_, rest_); }

  ValueId squares_about(ValueId mean) {
    mean = builder_.reshape(mean, with_length(1));
    Sizes beside = with_length(1);
    beside.insert(beside.begin() + axis_, 1);
    const ValueId less =
        apply(Op::Sub, apply(Op::Mul, sums_, number(1.0 / kBlock)), builder_.reshape(mean, beside));
    const ValueId slope =
        apply(Op::Add, apply(Op::Mul, less, number(kBlock)), apply(Op::Add, residues_, residues_));
    const ValueId d = apply(Op::Sub, rest_, mean);
    return joined(apply(Op::Add, squares_, apply(Op::Mul, less, slope)), apply(Op::Mul, d, d));
  }

 private:
  [[nodiscard]] Sizes with_length(Size length) const {
    Sizes shape = whole_;
    shape[axis_] = length;
    return shape;
  }
  ValueId number(double value) {
    return builder_.constant(ir::encode(value, DType::Float64), DType::Float64);
  }
  // It has the shape of `a`.
  ValueId apply(Op op, ValueId a, ValueId b) { return builder_.add(op, builder_.shape(a), {a, b}); }

  ValueId part(ValueId x, Size first, Size length) {
    Sizes start(whole_.size(), 0);
    start[axis_] = length > 0 ? first : Size(0);
    return builder_.add(Op::Slice, with_length(length), {x},
                        ir::Attributes::of_window({start, ir::Dims(whole_.size(), 1)}));
  }
  ValueId sum_along(ValueId x, std::int64_t axis) {
    return builder_.add(Op::Sum, ir::reduced_shape(builder_.shape(x), {axis}, KeepDims::Yes), {x},
                        ir::Attributes::of_axis(axis));
  }
  ValueId joined(ValueId of_blocks, ValueId of_rest) {
    const ValueId most = builder_.reshape(sum_along(of_blocks, axis_), with_length(1));
    return whole_[axis_] % kBlock == 0 ? most : apply(Op::Add, most, sum_along(of_rest, axis_));
  }

  Builder builder_;
  std::int64_t axis_;
  Sizes whole_;
  ValueId blocks_, rest_;
  ValueId sums_, residues_, squares_;  // Of each block: of x, of x - c, and of its square.
};

// For each float64 variance that is worth blocks, the sum under its mean.
std::map<ValueId, ValueId> find_wide(const Graph& graph, const ir::Thresholds& sizes) {
  std::map<ValueId, ValueId> found;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& sum = graph[id];
    const auto deviation =
        sum.dtype == DType::Float64 ? deviation_in(graph, sum, sizes) : std::nullopt;
    if (!deviation || sum.attributes.axes().size() != 1 ||
        deviation->shape.size() >= ir::kMaxRank || ir::reduced_count(graph, sum) < kBlock)
      continue;
    // Along a contiguous axis, such short blocks cost more than a second pass does.
    const Sizes& shape = deviation->shape;
    if (ir::element_count(ir::part(shape, sum.attributes.axis() + 1, shape.size())) < kSideBySide)
      continue;
    const ValueId under = sum_under(graph, deviation->inputs[1], deviation->inputs[0]).value_or(id);
    if (graph[under].attributes.axes() == sum.attributes.axes()) found[id] = under;
  }
  return found;
}

}  // namespace

Graph one_pass_variance(Graph graph, const Context& context) {
  if (!context.target.has_fast_float64()) return graph;
  const ir::Thresholds& sizes = context.target.thresholds;
  const std::map<ValueId, ValueId> wide = find_wide(graph, sizes);
  std::map<ValueId, std::optional<Blocks>> blocks;
  for (const auto& [variance, under] : wide) blocks[under];
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId id) {
    Builder builder(result, node.where);
    if (const auto own = blocks.find(id); own != blocks.end())
      return builder.reshape(own->second.emplace(result, node).total(), node.shape);
    if (const auto variance = wide.find(id); variance != wide.end()) {
      const ValueId mean = result[result[node.inputs[0]].inputs[0]].inputs[1];
      return builder.reshape(blocks.at(variance->second).value().squares_about(mean), node.shape);
    }
    const auto deviation =
        node.dtype == DType::Float32 ? deviation_in(result, node, sizes) : std::nullopt;
    return deviation ? add_expanded(result, node, *deviation) : result.add(std::move(node));
  });
}

}  // namespace lazuli::passes
