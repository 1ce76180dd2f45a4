#include "tests/numpy/ops.hpp"


namespace lazuli::testing {
namespace {

// NumPy's default sort orders the two zeros by the CPU. With return_index, its unique is stable.
std::vector<NumpyOp> on_edges() {
  return {UNARY(abs),
          UNARY(sign),
          UNARY(square),
          UNARY(floor),
          UNARY(ceil),
          UNARY(round),
          UNARY(trunc),
          UNARY(sqrt),
          UNARY(cbrt),
          UNARY(exp),
          UNARY(exp2),
          UNARY(expm1),
          UNARY(log),
          UNARY(log2),
          UNARY(log10),
          UNARY(log1p),
          UNARY(sin),
          UNARY(cos),
          UNARY(tan),
          UNARY(arcsin),
          UNARY(arccos),
          UNARY(arctan),
          UNARY(sinh),
          UNARY(cosh),
          UNARY(tanh),
          UNARY(arcsinh),
          UNARY(arccosh),
          UNARY(arctanh),
          UNARY(logical_not),
          UNARY(isnan),
          UNARY(isinf),
          UNARY(isfinite),
          UNARY(signbit),
          UNARY(zeros_like),
          UNARY(ones_like),
          SAME(-a),
          SAME(~a),
          OP("1 / a", reciprocal(a)),
          OP("1 / np.sqrt(a)", rsqrt(a)),
          OP("special.erf(a)", erf(a)),
          OP("special.expit(a)", sigmoid(a)),
          OP("np.maximum(a, a.dtype.type(0))", relu(a)),
          SAME(a + 3),
          SAME(3 - a),
          SAME(a * 0.1),
          SAME(a * -3),
          SAME(a + 300),
          OP("a // 2", floor_divide(a, 2)),
          SAME(a % 3),
          OP("a ** 2", power(a, 2)),
          OP("np.power(a, 0.5)", power(a, 0.5)),
          SAME(a > 0.5),
          SAME(a < -1),
          SAME(a == 300),
          OP("np.clip(a, 1, 5)", clip(a, 1, 5)),
          OP("np.where(a, a, 7)", where(a, a, 7)),
          OP("np.full_like(a, 3)", full_like(a, 3)),
          OP("np.unique(a, return_index=True)[0]", unique(a)),
          OP("np.unique(a, return_counts=True)[1]", unique_all(a).counts),
          OP("np.unique(a, return_index=True)[1]", unique_all(a).indices),
          OP("np.unique(a, return_inverse=True)[1]", unique_all(a).inverse),
          OP("np.arange(2, 11, 3, a.dtype)", arange(2, 11, 3, a.dtype())),
          OP("np.linspace(0, 9, 5, dtype=a.dtype)", linspace(0, 9, 5, a.dtype())),
          OP("np.eye(3, dtype=a.dtype)", eye(3, a.dtype()))};
}

std::vector<NumpyOp> on_pairs() {
  return {SAME(a - b),         SAME(a * b),
          SAME(a / b),         SAME(a % b),
          SAME(a != b),        SAME(a <= b),
          SAME(a > b),         SAME(a >= b),
          SAME(a & b),         SAME(a | b),
          SAME(a ^ b),         SAME(a << b),
          SAME(a >> b),        OP("a // b", floor_divide(a, b)),
          BINARY(fmod),        BINARY(power),
          BINARY(maximum),     BINARY(minimum),
          BINARY(copysign),    BINARY(hypot),
          BINARY(logaddexp),   BINARY(arctan2),
          BINARY(logical_and), BINARY(logical_or),
          BINARY(logical_xor), BINARY(isclose)};
}

std::vector<NumpyOp> on_mixed() {
  return {SAME(a + b), SAME(a == b), SAME(a < b), OP("a.astype(b.dtype)", a.astype(b.dtype()))};
}

std::vector<NumpyOp> on_lines() {
  return {
      UNARY(max),
      UNARY(argmin),
      OP("np.max(a, 1)", max(a, 1)),
      OP("np.argmax(a, 1)", argmax(a, 1)),
      OP("np.any(a, 1)", any(a, 1)),
      OP("np.all(a, 1)", all(a, 1)),
      OP("np.min(a, (0, 2), keepdims=True)", min(a, {0, 2}, keepdims)),
      OP("np.argmin(a, -1)", argmin(a, -1)),
      OP("np.sort(a, 1, kind='stable')", sort(a, 1)),
      OP("np.argsort(a, kind='stable')", argsort(a)),
      OP("np.sort(a[..., ::-1], kind='stable')[..., :2:-1]", top_k(a, 2).values),
      OP("a.reshape(5, -1)", reshape(a, {5, -1})),
      OP("a.T", transpose(a)),
      OP("a.transpose(1, -1, 0)", transpose(a, {1, -1, 0})),
      OP("a.swapaxes(0, -1)", swapaxes(a, 0, -1)),
      OP("np.expand_dims(a, (0, -1))", expand_dims(a, {0, -1})),
      OP("a[:1].squeeze()", squeeze(a(Slice{0, 1}))),
      OP("np.broadcast_to(a[:, :1], (2, 3, 7, 5))",
         broadcast_to(a(Slice{}, Slice{0, 1}), {2, 3, 7, 5})),
      OP("a[-1, ::-2, None, 1:99]", a(-1, Slice{.step = -2}, newaxis, Slice{1, 99})),
      OP("a[..., -99:3:2]", a(ellipsis, Slice{-99, 3, 2})),
      OP("a[1:1]", a(Slice{1, 1})),
      OP("a[:, 3]", a(Slice{}, 3)),
      OP("a[[2, -3]]", a(array({2, -3}))),
      OP("a[b != 0]", a(b != 0)),
      OP("np.stack(np.nonzero(a))", stack(nonzero(a))),
      OP("np.concatenate([a, b], 1)", concatenate({a, b}, 1)),
      OP("np.stack([a, b], -2)", stack({a, b}, -2)),
      OP("np.split(a, 2, 1)[1]", split(a, 2, 1)[1]),
      OP("np.split(a, [1, -1], 2)[1]", split_at(a, {1, -1}, 2)[1]),
      UNARY(flip),
      OP("np.roll(a, -7, 2)", roll(a, -7, 2)),
      OP("np.roll(a, 7)", roll(a, 7)),
      OP("np.tile(a, (2, 1, 1, 3))", tile(a, {2, 1, 1, 3})),
      OP("np.repeat(a, 2, 1)", repeat(a, 2, 1)),
      OP("np.tril(a, -1)", tril(a, -1)),
      OP("np.triu(a, 2)", triu(a, 2)),
      OP("np.pad(a, [(0, 0), (1, 0), (2, 3)], constant_values=1)", pad(a, {{1, 0}, {2, 3}}, 1)),
      OP("np.pad(a, [(0, 0), (1, 0), (2, 11)], 'edge')", pad(a, {{1, 0}, {2, 11}}, PadMode::Edge)),
      OP("np.pad(a, [(0, 0), (1, 0), (2, 11)], 'reflect')",
         pad(a, {{1, 0}, {2, 11}}, PadMode::Reflect)),
      OP("np.pad(a, [(0, 0), (1, 0), (2, 11)], 'symmetric')",
         pad(a, {{1, 0}, {2, 11}}, PadMode::Symmetric)),
      OP("np.pad(a, [(0, 0), (1, 0), (2, 11)], 'wrap')", pad(a, {{1, 0}, {2, 11}}, PadMode::Wrap)),
      OP("np.lib.stride_tricks.sliding_window_view(a, 2, 1)", sliding_windows(a, 2, 1)),
      OP("np.take(a, [[4, -5]], 2)", take(a, array({{4, -5}}), 2)),
      OP("np.take(a, [59, -60])", take(a, array({59, -60}))),
      OP("np.take_along_axis(a, np.argsort(b, 1, kind='stable'), 1)",
         take_along_axis(a, argsort(b, 1), 1)),
      OP("assigned(a, np.s_[1, ::2], b[0, 0])", a.at(1, Slice{.step = 2}).set(b(0, 0))),
      OP("assigned(a, [2, 0, 2], b)", scatter(a, array({2, 0, 2}), b)),
      OP("at(np.maximum, a, [2, 0, 2], b)", scatter(a, array({2, 0, 2}), b, 0, Combine::Max)),
      OP("np.array_equal(a, a)", array(array_equal(a, a)))};
}

std::vector<NumpyOp> on_totals() {
  return {UNARY(sum),
          OP("np.sum(a, (0, 2))", sum(a, {0, 2})),
          OP("np.sum(a, ())", sum(a, {})),
          OP("np.sum(a, 1)", sum(a, 1)),
          OP("np.prod(a, 1)", prod(a, 1)),
          OP("np.mean(a, 1)", mean(a, 1)),
          OP("np.var(a, 1)", var(a, 1)),
          OP("np.cumsum(a, 1)", cumsum(a, 1)),
          OP("np.cumprod(a, 1)", cumprod(a, 1)),
          OP("np.std(a, -1, ddof=1)", stddev(a, -1, KeepDims::No, 1)),
          UNARY(cumsum),
          OP("special.logsumexp(a, 1)", logsumexp(a, 1)),
          OP("special.softmax(a, -1)", softmax(a)),
          OP("a @ b.mT", matmul(a, swapaxes(b, 1, 2))),
          OP("a.mT @ b", matmul(swapaxes(a, 1, 2), b)),
          OP("a @ b[0, 0]", matmul(a, b(0, 0))),
          OP("np.einsum('ijk,ljk->li', a, b)", einsum("ijk,ljk->li", {a, b})),
          OP("np.einsum('iji', a[..., :3])", einsum("iji", {a(ellipsis, Slice{0, 3})})),
          OP("at(np.add, a, [2, 0, 2], b)", scatter_add(a, array({2, 0, 2}), b))};
}

}  // namespace

std::vector<std::pair<Operands, std::vector<NumpyOp>>> numpy_ops() {
  std::vector<std::pair<Operands, std::vector<NumpyOp>>> all = science_ops();
  all.insert(all.end(), {{Operands::Edges, on_edges()},
          {Operands::Pairs, on_pairs()},
          {Operands::Mixed, on_mixed()},
          {Operands::Lines, on_lines()},
          {Operands::Totals, on_totals()}});
  return all;
}

}  // namespace lazuli::testing
