// The derivatives of a contraction are contractions. For convolutions, `conv`, `conv_transpose` and
// `conv_weights` are the three ways to leave one array out of the same sum of triple products.
#include <algorithm>

#include "frontend/transforms/derivatives.hpp"
#include "ir/convolution.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli::frontend {
namespace {

using ir::Dims;
using ir::Op;

NDArray swapped(const NDArray& x) { return conj(swapaxes(x, -1, -2)); }

// `swapped(a) @ b`, summed over the leading axes on which `shape` has size 1. Those become more
// rows of both, so that there is one deep product and no sum of many.
NDArray product_over_rows(const NDArray& a, const NDArray& b, const Shape& shape) {
  const std::int64_t rank = a.ndim();
  Dims kept, summed;
  for (std::int64_t axis = 0; axis < rank - 2; ++axis)
    (shape[axis] == 1 ? summed : kept).push_back(axis);
  const auto stacked = [&](const NDArray& x) {
    const Shape sizes = x.shape();
    const std::int64_t rows = ir::element_count(ir::permuted(sizes, summed)) * sizes[rank - 2];
    return reshape(transpose(x, ir::joined({kept, summed, {rank - 2, rank - 1}})),
                   ir::joined({ir::permuted(sizes, kept), {rows, sizes.back()}}));
  };
  return reshape(matmul(swapped(stacked(a)), stacked(b)),
                 ir::joined({ir::part(shape, 0, rank - 2), {a.shape(-1), b.shape(-1)}}));
}

// Whether its rows lie where its buffer has columns, as those of `transpose(weights)` do.
bool is_transposed(const Node* node) {
  while (node->op == Op::Reshape && node->inputs[0]->is_symbolic()) node = node->inputs[0].get();
  return node->op == Op::Transpose && node->attributes.axes().back() != std::ssize(node->shape) - 1;
}

// The product is laid out as the operand's buffer is, so that an update reads both in order.
NDArray pull_back_matmul(const Application& op, std::size_t operand, const NDArray& g) {
  const Shape shape = op.x[operand].shape();
  const NDArray left = operand == 0 ? swapped(g) : op.x[0];
  const NDArray right = operand == 0 ? swapped(op.x[1]) : g;
  return is_transposed(op.traced.inputs[operand].get())
             ? swapped(product_over_rows(right, left, shape))
             : product_over_rows(left, right, shape);
}

NDArray contract(Op op, const NDArray& a, const NDArray& b, const ir::Convolution& geometry,
                 const Shape& shape) {
  return Internals::wrap(record(op, a.dtype(), shape, {Internals::node(a), Internals::node(b)},
                                geometry.attributes()));
}

// Exchanges the inputs and the outputs of each group of weights.
NDArray reversed(const NDArray& weights) { return swapaxes(weights, 1, -1); }

NDArray spread_to_input(const NDArray& g, const NDArray& weights, ir::Convolution geometry,
                        const Shape& input) {
  for (std::size_t i = 0; i < geometry.rank(); ++i) {
    const __int128_t reach = ir::window_span(g.shape()[i + 1], geometry.step[i]) +
                             ir::window_span(weights.shape()[i + 2], geometry.dilation[i]) - 1;
    geometry.after[i] = static_cast<std::int64_t>(reach) - geometry.before[i] - input[i + 1];
  }
  return contract(Op::ConvTranspose, g, reversed(weights), geometry, input);
}

std::optional<NDArray> pull_back_transposed(const Application& op, std::size_t operand,
                                            const NDArray& g, ir::Convolution geometry) {
  std::vector<Index> reached{Slice{}};  // Negative padding has only added zeros.
  for (std::size_t i = 0; i < geometry.rank(); ++i) {
    const std::int64_t start = std::max<std::int64_t>(-geometry.before[i], 0);
    const std::int64_t stop = g.shape()[i + 1] + std::min<std::int64_t>(geometry.after[i], 0);
    if (start >= stop) return std::nullopt;
    reached.emplace_back(Slice{start, stop});
    geometry.before[i] += start;
    geometry.after[i] = std::max<std::int64_t>(geometry.after[i], 0);
  }
  const NDArray weights = reversed(op.x[1]);
  if (operand == 0) return contract(Op::Conv, g(reached), weights, geometry, op.x[0].shape());
  return reversed(contract(Op::ConvWeights, g(reached), op.x[0], geometry, weights.shape()));
}

}  // namespace

std::optional<NDArray> pull_back_contraction(const Application& op, std::size_t operand,
                                             const NDArray& g) {
  const Op kind = op.traced.op;
  if (kind == Op::Matmul) return pull_back_matmul(op, operand, g);
  const ir::Convolution geometry = ir::Convolution::of(kind, op.traced.attributes);
  const NDArray &input = op.x[0], &second = op.x[1];
  if (second.size() == 0 || input.size() == 0) return std::nullopt;
  if (kind == Op::ConvTranspose) return pull_back_transposed(op, operand, g, geometry);
  if (kind == Op::Conv) {
    return operand == 0 ? spread_to_input(g, second, geometry, input.shape())
                        : contract(Op::ConvWeights, input, g, geometry, second.shape());
  }
  return operand == 0 ? spread_to_input(second, g, geometry, input.shape())
                      : contract(Op::Conv, input, g, geometry, second.shape());
}

}  // namespace lazuli::frontend
