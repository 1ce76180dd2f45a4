// The derivatives of FFTs, solves and factorisations.
//
// Those of a Hermitian operand are Hermitian, though the op reads one triangle. Those of vectors
// hold for a function that does not depend on their phases, and are infinite where two values are
// equal.
#include "frontend/ops/library.hpp"
#include "frontend/transforms/derivatives.hpp"
#include "frontend/transforms/rule_steps.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/linalg.hpp"
#include "lazuli/sorting.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;
using linalg::Diagonal;
using linalg::solve_triangular;
using linalg::Triangle;
using Cotangent = std::optional<NDArray>;

NDArray as_row(const NDArray& x) { return expand_dims(x, -2); }
NDArray as_column(const NDArray& x) { return expand_dims(x, -1); }
NDArray rows(const NDArray& x, std::int64_t first, std::int64_t last) {
  return x(ellipsis, Slice{first, last}, Slice{});
}
NDArray columns(const NDArray& x, std::int64_t first, std::int64_t last) {
  return x(ellipsis, Slice{first, last});
}
NDArray or_zeros(const Cotangent& g, const NDArray& like) {
  return g ? *g : filled(0, like, like.shape());
}
NDArray skew(const NDArray& x) { return x - adjoint(x); }

NDArray is_diagonal(std::int64_t size, Device device) {
  return positions({size, 1}, device) == positions({size}, device);
}

// The matrix with this diagonal, and off it `numerators / gaps`.
NDArray over_gaps(const NDArray& diagonal, const NDArray& numerators, const NDArray& gaps) {
  const NDArray is_own = is_diagonal(diagonal.shape(-1), diagonal.device());
  return where(is_own, as_row(diagonal), numerators / where(is_own, 1, gaps));
}

// x times the inverse of the adjoint of an upper triangle. A singular one gives NaN, since the
// user has asked for no solve that could throw.
NDArray over_adjoint(const NDArray& x, const NDArray& u) {
  const NDArray is_zero = u == 0 && is_diagonal(u.shape(-1), u.device());
  return adjoint(solve_triangular(where(is_zero, literal(NAN, u), u), adjoint(x), Triangle::Upper));
}

// How often each term of a real transform stands in the whole one.
NDArray multiplicities(const NDArray& terms, std::int64_t length) {
  const NDArray k = positions({terms.shape(-1)}, terms.device());
  return where(k == 0 || k.astype(DType::Int64) * 2 == length, 1, 2)
      .astype(ir::part_type(terms.dtype()));
}

NDArray pull_back_cholesky(const NDArray& l, const NDArray& g) {
  const NDArray product = tril(matmul(adjoint(l), g));
  const NDArray halved = where(is_diagonal(l.shape(-1), l.device()), 0.5 * product, product);
  const NDArray u = adjoint(l),
                whole = over_adjoint(solve_triangular(u, halved, Triangle::Upper), u);
  return 0.5 * (whole + adjoint(whole));
}

// The rows or the columns beyond the square part are solves with its factors.
NDArray pull_back_lu(const NDArray& factors, const NDArray& order, const NDArray& g) {
  const std::int64_t m = factors.shape(-2), n = factors.shape(-1), k = std::min(m, n);
  const NDArray square = columns(rows(factors, 0, k), 0, k), is_own = is_diagonal(k, g.device());
  const NDArray l = where(is_own, 1, tril(square));
  const NDArray u = triu(square);
  const auto under_l = [&](const NDArray& x) {
    return solve_triangular(adjoint(l), x, Triangle::Upper, Diagonal::Unit);
  };
  NDArray own = columns(rows(g, 0, k), 0, k), of_l = own, of_u = own, rest;
  if (n > k) {
    rest = under_l(columns(g, k, n));
    of_l = own - matmul(rest, adjoint(columns(factors, k, n)));
  } else if (m > k) {
    rest = over_adjoint(rows(g, k, m), u);
    of_u = own - matmul(adjoint(rows(factors, k, m)), rest);
  }
  own = over_adjoint(
      under_l(tril(matmul(adjoint(l), tril(of_l, -1)), -1) + triu(matmul(triu(of_u), adjoint(u)))),
      u);
  return take_along_axis(m == n ? own : concatenate({own, rest}, m > n ? -2 : -1),
                         as_column(argsort(order)), -2);
}

NDArray pull_back_qr(const NDArray& a, const NDArray& q, const NDArray& r, const NDArray& of_q,
                     const NDArray& of_r) {
  const std::int64_t m = a.shape(-2), n = a.shape(-1);
  if (m < n) {
    const NDArray rest = columns(of_r, m, n);
    const NDArray square =
        pull_back_qr(columns(a, 0, m), q, columns(r, 0, m),
                     of_q + matmul(columns(a, m, n), adjoint(rest)), columns(of_r, 0, m));
    return concatenate({square, matmul(q, rest)}, -1);
  }
  const NDArray mixed = matmul(triu(of_r), adjoint(r)) - matmul(adjoint(q), of_q),
                above = triu(mixed, 1);
  return over_adjoint(
      of_q + matmul(q, where(is_diagonal(n, a.device()), real(mixed), above + adjoint(above))), r);
}

NDArray pull_back_eigh(const NDArray& w, const NDArray& v, const NDArray& of_w,
                       const Cotangent& of_v) {
  if (!of_v) return matmul(v * as_row(of_w), adjoint(v));
  const NDArray inner =
      over_gaps(of_w, 0.5 * skew(matmul(adjoint(v), *of_v)), as_row(w) - as_column(w));
  return matmul(matmul(v, inner), adjoint(v));
}

NDArray pull_back_eig(const NDArray& w, const NDArray& v, const NDArray& of_w,
                      const Cotangent& of_v) {
  if (!of_v) return linalg::solve(adjoint(v), as_column(of_w) * adjoint(v));
  const NDArray mixed = matmul(adjoint(v), *of_v);
  const NDArray turning =
      mixed - matmul(adjoint(v), v * as_row(real(diagonal(mixed))));  // The lengths stay 1.
  return linalg::solve(
      adjoint(v), matmul(over_gaps(of_w, turning, conj(as_row(w) - as_column(w))), adjoint(v)));
}

NDArray pull_back_svd(const NDArray& s, const NDArray& u, const NDArray& vh, const NDArray& of_s,
                      const Cotangent& of_u, const Cotangent& of_vh) {
  if (!of_u && !of_vh) return matmul(u * as_row(of_s), vh);
  const NDArray zeros =
      filled(0, u, replacing(s.shape(), s.ndim() - 1, {s.shape(-1), s.shape(-1)}));
  const NDArray left = of_u ? matmul(adjoint(u), *of_u) : zeros,
                right = of_vh ? matmul(*of_vh, adjoint(vh)) : zeros;
  const NDArray own = is_complex(u.dtype()) ? complex(of_s, imag(diagonal(left)) / s) : of_s;
  const NDArray inner = over_gaps(own, skew(left) * as_row(s) - as_column(s) * skew(right),
                                  (as_row(s) - as_column(s)) * (as_row(s) + as_column(s)));
  if (of_u && u.shape(-2) > s.shape(-1))
    return matmul(matmul(u, inner - left / as_row(s)) + *of_u / as_row(s), vh);
  if (of_vh && vh.shape(-1) > s.shape(-1))
    return matmul(u, matmul(inner - right / as_column(s), vh) + *of_vh / as_column(s));
  return matmul(matmul(u, inner), vh);
}

void refuse_pairs(const Node& traced) {
  if (traced.attributes.pairs() != ir::Pairs::None)
    fail("a complex ", info(traced.op).name,
         " has no derivative after the passes; use the graph as it was recorded");
}

}  // namespace

std::optional<NDArray> pull_back_library(const Application& op, std::size_t operand,
                                         const NDArray& g) {
  refuse_pairs(op.traced);
  const Op kind = op.traced.op;
  const ir::Attributes& attributes = op.traced.attributes;
  if (kind == Op::Fft || kind == Op::Ifft)
    return call_library(kind == Op::Fft ? Op::Ifft : Op::Fft, attributes, g);
  if (kind == Op::Rfft) {
    const std::int64_t length = op.x[0].shape(-1);
    return call_library(Op::Irfft, ir::Attributes::of_fourier(attributes.axis(), length % 2 == 1),
                        g / multiplicities(g, length));
  }
  if (kind == Op::Irfft)
    return call_library(Op::Rfft, ir::Attributes::of_fourier(attributes.axis()), g) *
           multiplicities(op.x[0], g.shape(-1));
  if (kind == Op::Cholesky) return pull_back_cholesky(op.y, g);

  const ir::Attributes turned =
      kind == Op::Solve ? attributes
                        : ir::Attributes::of_triangle(!attributes.is_upper(), attributes.is_unit());
  NDArray of_b = solve_by(kind, turned, adjoint(op.x[0]), g);
  if (operand == 1) return of_b;
  NDArray of_a = matmul(-of_b, adjoint(op.y));
  if (kind == Op::Solve) return of_a;
  const int gap = attributes.is_unit() ? 1 : 0;
  return attributes.is_upper() ? triu(of_a, gap) : tril(of_a, -gap);
}

std::optional<NDArray> pull_back_factors(const Node& traced, const NDArray& a,
                                         const std::vector<NDArray>& results,
                                         const std::vector<std::optional<NDArray>>& cotangents) {
  refuse_pairs(traced);
  if (traced.op == Op::Lu)
    return cotangents[0] ? std::optional(pull_back_lu(results[0], results[1], *cotangents[0]))
                         : std::nullopt;
  std::vector<Cotangent> g = cotangents;
  g.resize(3);
  const std::int64_t m = a.shape(-2), n = a.shape(-1), k = std::min(m, n);
  if (traced.attributes.is_complete() && ((m > k && g[1]) || (n > k && g[2])))
    fail("the spare vectors of a complete ", info(traced.op).name,
         " have no derivative; ask for Factors::Reduced");
  const std::vector<NDArray> y = traced.attributes.has_vectors()
                                     ? results
                                     : factorize(traced.op, ir::Attributes::of_factors(true), a);
  const NDArray first = or_zeros(g[0], y[0]), vectors = columns(y[1], 0, k);
  switch (traced.op) {
    case Op::Qr:
      return pull_back_qr(a, vectors, rows(y[0], 0, k), or_zeros(g[1], vectors), rows(first, 0, k));
    case Op::Eigh: return pull_back_eigh(y[0], vectors, first, g[1]);
    case Op::Svd: return pull_back_svd(y[0], vectors, rows(y[2], 0, k), first, g[1], g[2]);
    default: {
      const NDArray whole = pull_back_eig(y[0], vectors, first, g[1]);
      return is_complex(a.dtype()) ? whole : real(whole);
    }
  }
}

}  // namespace lazuli::frontend
