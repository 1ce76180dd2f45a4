// A variance reads its input twice. Where the cache cannot hold that, this expands the square about
// the first element c of each row:
//
//   sum((x - m)^2)  ->  sum(d^2) + e (n e - 2 sum(d)),  with d = x - c and e = m - c, in float64
//
// Since c is one of the elements, the terms are at most about n times the result. So for float32
// the cancellation costs less than the rounding of x - m did.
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

bool is_mean_of(const Graph& graph, ValueId mean, ValueId x) {
  const Node& scaled = graph[ir::strip_reshapes(graph, mean)];
  if (scaled.op != Op::Div && scaled.op != Op::Mul) return false;
  const Node& sum = graph[ir::strip_reshapes(graph, scaled.inputs[0])];
  return sum.op == Op::Sum && sum.inputs[0] == x;
}

// The subtraction, if this is such a sum.
std::optional<Node> deviation_in(const Graph& graph, const Node& sum, const ir::Thresholds& sizes) {
  if (sum.op != Op::Sum || sum.dtype != DType::Float32) return std::nullopt;
  const Node& square = graph[sum.inputs[0]];
  if (square.op != Op::Mul || square.inputs[0] != square.inputs[1] ||
      square.bytes() < sizes.variance_bytes)
    return std::nullopt;
  const Node& deviation = graph[square.inputs[0]];
  if (deviation.op != Op::Sub || !is_mean_of(graph, deviation.inputs[1], deviation.inputs[0]))
    return std::nullopt;

  const Shape& shape = graph[deviation.inputs[0]].shape;
  const std::int64_t count = ir::reduced_count(graph, sum);
  const Op source = graph[as_strided(graph, deviation.inputs[0]).base].op;
  const bool fits = shape == square.shape && (source == Op::Input || !is_fusible(source)) &&
                    ir::with_rank(graph[deviation.inputs[1]].shape, shape.size()) ==
                        ir::reduced_shape(shape, sum.attributes.axes(), KeepDims::Yes);
  if (!fits || count <= 1 || count > kLongestRow) return std::nullopt;
  const std::int64_t side_by_side =
      ir::element_count(ir::part(shape, sum.attributes.axes().back() + 1, shape.size()));
  return count * std::min<std::int64_t>(side_by_side, 128) > sizes.variance_reuse_distance
             ? std::optional(deviation)
             : std::nullopt;
}

ValueId add_expanded(Graph& graph, const Node& sum, const Node& deviation) {
  Builder builder(graph, sum.where);
  const ValueId x = deviation.inputs[0];
  const Shape all = deviation.shape,
              rows = ir::reduced_shape(all, sum.attributes.axes(), KeepDims::Yes);
  const auto wide = [&](ValueId id) { return builder.cast(id, DType::Float64); };
  const auto number = [&](double value) {
    return builder.constant(ir::encode(value, DType::Float64), DType::Float64);
  };
  const auto per_row = [&](Op op, ValueId a, ValueId b) { return builder.add(op, rows, {a, b}); };
  const auto count = static_cast<double>(ir::reduced_count(graph, sum));

  const ValueId c = wide(
      builder.add(Op::Slice, rows, {x},
                  ir::Attributes::of_window({ir::Dims(all.size(), 0), ir::Dims(all.size(), 1)})));
  const ValueId d = builder.add(Op::Sub, all, {wide(x), c});
  const ValueId total = builder.add(Op::Sum, rows, {d}, sum.attributes);
  const ValueId squares =
      builder.add(Op::Sum, rows, {builder.add(Op::Mul, all, {d, d})}, sum.attributes);
  const ValueId e = per_row(Op::Sub, wide(deviation.inputs[1]), c);
  const ValueId scaled = per_row(Op::Mul, e, number(count));
  const ValueId slope = per_row(Op::Sub, scaled, per_row(Op::Add, total, total));
  const ValueId result = per_row(Op::Add, squares, per_row(Op::Mul, e, slope));
  return builder.reshape(builder.cast(result, DType::Float32), sum.shape);
}

}  // namespace

Graph one_pass_variance(Graph graph, const Context& context) {
  if (!context.target.has_fast_float64()) return graph;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId /*id*/) {
    const std::optional<Node> deviation = deviation_in(result, node, context.target.thresholds);
    return deviation ? add_expanded(result, node, *deviation) : result.add(std::move(node));
  });
}

}  // namespace lazuli::passes
