#include "frontend/ops/library.hpp"

#include "frontend/lazy/record.hpp"
#include "ir/library.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/transforms.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;

ir::Node type_of(const NDArray& x) { return {Op::Input, x.dtype(), x.shape()}; }

NDArray recorded(Op op, const ir::Attributes& attributes, const std::vector<NDArray>& operands) {
  const ir::Node node =
      ir::library_node(op, attributes, type_of(operands[0]), type_of(operands.back()));
  if (operands.back().size() == 0)
    return broadcast_to(literal(0, node.dtype, operands[0].device()), node.shape);
  NodeList inputs;
  for (const NDArray& operand : operands) inputs.push_back(Internals::node(operand));
  return Internals::wrap(record(op, node.dtype, node.shape, std::move(inputs), attributes));
}

}  // namespace

DType library_type(DType dtype) { return ir::widen_half(float_type(dtype)); }

NDArray call_library(Op op, const ir::Attributes& attributes, const NDArray& a) {
  return recorded(op, attributes, {a});
}

// Right sides that share a matrix become more columns, so that it is factored once.
NDArray solve_by(Op op, const ir::Attributes& attributes, const NDArray& a, const NDArray& b) {
  const int own = attributes.pairs() == ir::Pairs::All ? 3 : 2;  // The axes of one matrix.
  const auto leading = [&](const NDArray& x) { return ir::part(x.shape(), 0, x.ndim() - own); };
  const auto trailing = [&](const NDArray& x) {
    return ir::part(x.shape(), x.ndim() - own, x.ndim());
  };
  const Shape batch = common_shape(leading(a), leading(b));
  const auto spread = [&](const NDArray& x) {
    return broadcast_to(x, ir::joined({batch, trailing(x)}));
  };
  const std::int64_t count = ir::element_count(batch);
  if (count <= 1 || own == 3 || ir::element_count(leading(a)) > 1)
    return recorded(op, attributes, {spread(a), spread(b)});
  const std::int64_t rows = b.shape(-2), columns = b.shape(-1);
  const NDArray sides = reshape(moveaxis(spread(b), -2, 0), {rows, count * columns});
  const NDArray x = recorded(op, attributes, {reshape(a, trailing(a)), sides});
  return moveaxis(reshape(x, ir::joined({{rows}, batch, {columns}})), 0, -2);
}

std::vector<NDArray> factorize(Op op, const ir::Attributes& attributes, const NDArray& a) {
  const ir::Node node = ir::library_node(op, attributes, type_of(a), type_of(a));
  std::vector<NDArray> factors;
  if (a.size() > 0) {
    for (NodePtr& result : record_with_results(node, {Internals::node(a)}))
      factors.push_back(Internals::wrap(std::move(result)));
    return factors;
  }
  for (const ir::Node& type : ir::factors_of(node)) {
    const NDArray ones = broadcast_to(literal(1, type.dtype, a.device()), type.shape);
    factors.push_back(
        is_integer(type.dtype)
            ? broadcast_to(positions({a.shape(-2)}, a.device()).astype(type.dtype), type.shape)
        : ones.ndim() == a.ndim() ? identity_like(ones)
                                  : ones);
  }
  return factors;
}

NDArray adjoint(const NDArray& a) { return conj(matrix_transpose(a)); }

NDArray identity_like(const NDArray& a) {
  const DefaultDevice place(a.device());
  return broadcast_to(eye(a.shape(-2), a.shape(-1), 0, a.dtype()), a.shape());
}

}  // namespace lazuli::frontend
